package doctor

import (
	"context"

	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/ui/slack"
)

// examineSlack checks the tokens and scopes of each notifier with an app_token.
func examineSlack(ctx context.Context, cfg *config.Config) (rows []Row) {
	if cfg == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for _, app := range cfg.SlackApps() {
		for _, found := range slack.Examine(ctx, app) {
			row := Row{"slack", OK, "notifier " + app.Notifier + ": " + found.Detail, found.Fix}
			if found.Fix != "" {
				row.Status = Fail
			}
			rows = append(rows, row)
		}
	}
	return rows
}
