package report

import (
	"context"
	"fmt"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// Route asks a watcher to sum its own history.
var Route = api.Route[Query, *Sums]{Name: "report", Reach: api.FleetWide}

// SummarizeFleet merges the sums of every host. Its Notes name those that did not answer.
func SummarizeFleet(ctx context.Context, c api.Client, q Query) (*Sums, error) {
	var all Sums
	hosts, err := api.Hosts.Call(ctx, c, api.None{})
	Route.CallEach(ctx, c, model.Machines(hosts), q, func(h model.Host, sums *Sums, err error) {
		if err != nil {
			all.Notes = append(all.Notes, fmt.Sprintf("%s is left out: %v", h.Name, err))
			return
		}
		all.Merge(sums)
	})
	return &all, err
}
