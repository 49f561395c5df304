package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/notify"
)

// A SlackApp is a notifier that also takes commands and buttons from Slack.
type SlackApp struct {
	Notifier        string
	Token, AppToken string
	// APIURL ends in a slash, or is empty for Slack's own.
	APIURL string
}

func slackAppOf(name string, settings notify.Settings) *SlackApp {
	s, ok := settings.(*notify.SlackSettings)
	if !ok || s.AppToken == "" {
		return nil
	}
	app := &SlackApp{Notifier: name, Token: strings.TrimSpace(s.Token), AppToken: strings.TrimSpace(s.AppToken)}
	if s.APIURL != "" {
		app.APIURL = strings.TrimSuffix(strings.TrimSpace(s.APIURL), "/") + "/"
	}
	return app
}

// SlackApps returns those whose settings are all known. Of notifiers that share an
// app_token, it takes the first by name.
func (c *Config) SlackApps() (apps []SlackApp) {
	for _, name := range slices.Sorted(maps.Keys(c.Notifiers)) {
		app := c.Notifiers[name].slackApp
		if app != nil && !slices.ContainsFunc(apps, func(other SlackApp) bool { return other.AppToken == app.AppToken }) {
			apps = append(apps, *app)
		}
	}
	return apps
}

// UsersOfSlackMember returns the sorted names of the users who have this member id.
func (c *Config) UsersOfSlackMember(id string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Users)), func(name string) bool { return id == "" || c.Users[name].Slack != id })
}
