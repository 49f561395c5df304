package slack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/slack-go/slack"

	"github.com/gpuwatch/gpuwatch/internal/config"
)

// Manifest describes the app to Slack. It is JSON, which Slack's form takes as JSON and as YAML.
const Manifest = `{
  "display_information": {
    "name": "gpuwatch",
    "description": "See and reserve your lab's GPUs"
  },
  "features": {
    "app_home": {
      "messages_tab_enabled": true,
      "messages_tab_read_only_enabled": false
    },
    "bot_user": {
      "display_name": "gpuwatch",
      "always_online": true
    },
    "slash_commands": [
      {
        "command": "/gpu",
        "description": "See and reserve GPUs",
        "usage_hint": "free | queue | reserve 2 1h | help",
        "should_escape": false
      }
    ]
  },
  "oauth_config": {
    "scopes": {
      "bot": ["chat:write", "commands"]
    }
  },
  "settings": {
    "interactivity": {
      "is_enabled": true
    },
    "socket_mode_enabled": true,
    "org_deploy_enabled": false,
    "token_rotation_enabled": false
  }
}
`

// A Finding is what Slack says of one token. It holds no secret.
type Finding struct {
	Detail string
	// Fix is empty if the token is good.
	Fix string
}

// Examine asks Slack about an app's token, and then its app_token. It posts nothing,
// and makes no connection that would take commands from the watcher.
func Examine(ctx context.Context, settings config.SlackApp) []Finding {
	client := newClient(settings, http.DefaultClient)
	failure := func(key string, err error, fix string) Finding {
		if _, refused := errors.AsType[slack.SlackErrorResponse](err); !refused {
			return Finding{fmt.Sprintf("%s could not be checked: %s", key, describe(settings, err)), "let this host reach Slack, if need be through HTTPS_PROXY"}
		}
		return Finding{fmt.Sprintf("Slack refuses %s: %s", key, describe(settings, err)), fix}
	}
	var bot Finding
	if identity, err := client.AuthTestContext(ctx); err != nil {
		bot = failure("token", err, "copy the Bot User OAuth Token (xoxb-…) from the app's page Install App")
	} else {
		bot = examineScopes(identity)
	}
	if _, _, err := client.StartSocketModeContext(ctx); err != nil {
		return []Finding{bot, failure("app_token", err, "make an app-level token (xapp-…) with the scope connections:write, on the app's page Basic Information")}
	}
	return []Finding{bot, {Detail: "app_token may connect by Socket Mode"}}
}

func examineScopes(identity *slack.AuthTestResponse) Finding {
	detail := fmt.Sprintf("token is that of %s in the workspace %s", identity.User, identity.Team)
	header := identity.Header.Values("X-OAuth-Scopes")
	if header == nil {
		return Finding{Detail: detail + "; its scopes were not in the answer, and so were not checked"}
	}
	granted := strings.Fields(strings.ReplaceAll(strings.Join(header, ","), ",", " "))
	missing := slices.DeleteFunc([]string{"chat:write", "commands"}, func(scope string) bool { return slices.Contains(granted, scope) })
	if len(missing) > 0 {
		return Finding{"token lacks the scope " + strings.Join(missing, " and "), "add it on the app's page OAuth & Permissions, and install the app again"}
	}
	return Finding{Detail: detail + ", and has the scopes that it needs"}
}
