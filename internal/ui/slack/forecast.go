package slack

import (
	"context"
	"fmt"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
)

func (s *session) forecast(ctx context.Context, args []string) (a answer, err error) {
	var r model.ForecastRequest
	if len(args) > 0 {
		if r.GPUs, err = countOf(args); err != nil {
			return nil, err
		}
	}
	hosts, err := s.hosts(ctx)
	api.Forecast.CallEach(ctx, s.visitor, model.Machines(hosts), r, func(h model.Host, f model.Forecast, err error) {
		var b strings.Builder
		if err == nil {
			err = terminal.Forecast(&b, f, terminal.Style{})
		}
		if err != nil {
			fmt.Fprintf(&b, "There is no forecast: %v", err)
		} else if f.Learning {
			b.WriteString("The watcher is still reading its history, so ask again soon for a better answer.")
		}
		a = append(a, part{h.Name, strings.Split(strings.TrimSpace(b.String()), "\n")})
	})
	return a, err
}
