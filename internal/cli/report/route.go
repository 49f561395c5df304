package report

import "github.com/gpuwatch/gpuwatch/internal/api"

// Route asks a watcher to sum its own history, for a report on the fleet.
var Route = api.Route[Query, *Sums]{Name: "report", Reach: api.FleetWide}
