package main

import (
	"context"
	"fmt"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/report"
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

// fleetSums merges the sums of every host in the fleet.
func fleetSums(ctx context.Context, q report.Query) (*report.Sums, error) {
	var all report.Sums
	return &all, askFleet(ctx, report.Route, q, true, func(h model.Host, sums *report.Sums, err error) {
		if err != nil {
			all.Notes = append(all.Notes, fmt.Sprintf("%s is left out: %v", h.Name, err))
			return
		}
		all.Merge(sums)
	})
}
