package main

import (
	"context"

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
