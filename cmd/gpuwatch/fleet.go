package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// askFleet puts a request to every watcher, or to one on each machine, and gives
// use the answers in the order of their hosts.
func askFleet[Request, Reply any](ctx context.Context, route api.Route[Request, Reply], request Request, oncePerMachine bool, use func(model.Host, Reply, error)) error {
	hosts, err := api.Hosts.Call(ctx, client(), api.None{})
	if oncePerMachine {
		hosts = model.Machines(hosts)
	}
	route.CallEach(ctx, client(), hosts, request, use)
	return err
}

// onHosts has this host make a change, or with fleet each machine. It passes done each
// reply, for a fleet with its host's name, and fails unless all have made the change.
func onHosts[Request, Reply any](cmd *cobra.Command, fleet bool, route api.Route[Request, Reply], request Request, done func(host string, reply Reply)) error {
	if !fleet {
		reply, err := route.Call(cmd.Context(), client(), request)
		if err == nil {
			done("", reply)
		}
		return err
	}
	var failed []string
	err := askFleet(cmd.Context(), route, request, true, func(h model.Host, reply Reply, err error) {
		if err != nil {
			failed = append(failed, h.Name)
			note(cmd, "%s: %v", h.Name, err)
			return
		}
		done(h.Name, reply)
	})
	if err == nil && len(failed) > 0 {
		err = model.Refused.Errorf("it failed on %s; run the command there, without --fleet", strings.Join(failed, ", "))
	}
	return err
}

// noteLines tells the user what a host has said. An empty name is this host's.
func noteLines(cmd *cobra.Command, host string, lines []string) {
	for _, line := range lines {
		if host != "" {
			line = host + ": " + line
		}
		note(cmd, "%s", line)
	}
}
