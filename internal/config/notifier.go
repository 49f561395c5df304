package config

import (
	"errors"
	"fmt"
	"net/mail"
	"reflect"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/notify"
)

// A Notifier is one entry of notifiers. While any of its settings is
// unresolved, the embedded one fails every try with that reason.
type Notifier struct {
	Type string
	notify.Notifier

	// addressless is set if it has no recipient of its own, and needs one.
	addressless bool
	slackApp    *SlackApp
}

func (*Notifier) schema(defs definitions) *schema {
	all := &schema{
		Type:       []string{"object"},
		Required:   []string{"type"},
		Properties: map[string]*schema{"type": {Description: "The kind of notifier.", Enum: notify.Types()}},
	}
	for _, typ := range notify.Types() {
		settings, _ := notify.NewSettings(typ)
		own := defs.object(reflect.TypeOf(settings).Elem())
		own.Properties["type"] = &schema{Enum: []string{typ}}
		all.AllOf = append(all.AllOf, &schema{
			If:   &schema{Required: []string{"type"}, Properties: map[string]*schema{"type": own.Properties["type"]}},
			Then: own,
		})
	}
	return all
}

func (n *Notifier) decode(d *decoder, v value) {
	s, ok := d.section(v)
	if !ok {
		return
	}
	typ, _ := s.get("type")
	if !s.has("type") {
		d.failf(s.place(), "notifier %q needs a type; choose from %s", v.name(), strings.Join(notify.Types(), ", "))
		return
	}
	before, unresolvedBefore := d.problems(), len(d.unresolved)
	defer func() {
		if own := d.unresolved[unresolvedBefore:]; len(own) > 0 {
			n.Notifier, n.slackApp = blocked{d.report(own)}, nil
		}
	}()
	if d.decode(typ.value, reflect.ValueOf(&n.Type).Elem(), field{}); d.problems() > before {
		return
	}
	n.Type = strings.ToLower(n.Type)
	settings, ok := notify.NewSettings(n.Type)
	if !ok {
		hint := text.Suggest(n.Type, notify.Types())
		if _, err := (&notify.WebhookSettings{URL: "https://example.org", Format: n.Type, ChatID: "1"}).Notifier(); !isAbout(err, "format") {
			hint = "write type: webhook and format: " + n.Type
		}
		d.failf(typ.place(), "unknown notifier type %q; %s", typ.node.Value, hint)
		return
	}
	n.addressless = n.Type == "email" && !s.has("to") || n.Type == "slack" && s.hasSecret("token") && !s.has("channel")
	if d.fill(s, reflect.ValueOf(settings).Elem(), "type"); d.problems() > before {
		return
	}
	notifier, err := settings.Notifier()
	if err != nil {
		d.refuseSettings(s, err)
		return
	}
	n.Notifier, n.slackApp = notifier, slackAppOf(v.name(), settings)
}

func isAbout(err error, key string) bool {
	setting, ok := errors.AsType[*notify.SettingError](err)
	return ok && setting.Key == key
}

// refuseSettings gives each of a notifier's complaints its place.
func (d *decoder) refuseSettings(s section, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			d.refuseSettings(s, err)
		}
		return
	}
	at := s.place()
	if setting, ok := errors.AsType[*notify.SettingError](err); ok {
		at = s.at(setting.Key)
	}
	d.failf(at, "notifier %q: %v", s.name(), err)
}

// A User is where to reach someone, and their limits.
type User struct {
	Email string `yaml:"email" doc:"A mail address."`
	Slack string `yaml:"slack" doc:"A Slack member id, such as U012ABCDEF."`
	Limits
}

func (u *User) check(d *decoder, s section) {
	if u.Limits != (Limits{}) {
		d.accounts = append(d.accounts, account{name: s.name(), place: s.place()})
	}
	if u.Email != "" && !isAddress(u.Email) {
		d.failf(s.at("email"), "%q is not a mail address; write one such as alice@example.org", u.Email)
	}
}

func isAddress(s string) bool {
	_, err := mail.ParseAddress(s)
	return err == nil
}

// Reaches returns an error if a message for these recipients, or with none for the
// notifier's own, could never be sent.
func (c *Config) Reaches(notifier string, to ...string) error {
	n := c.Notifiers[notifier]
	if len(to) == 0 && n.addressless {
		return fmt.Errorf("notifier %q has no recipient for this; give it one, or add the user to users", notifier)
	}
	for _, address := range to {
		if n.Type == "email" && address != Owner && !isAddress(address) {
			return fmt.Errorf("%q is not a mail address; write one such as alice@example.org", address)
		}
	}
	return nil
}

// Address says where the named notifier reaches a user, if it can.
func (c *Config) Address(notifier, user string) (string, bool) {
	var address string
	switch c.Notifiers[notifier].Type {
	case "slack":
		address = c.Users[user].Slack
	case "email", "command":
		address = c.Users[user].Email
		// A login name is not trusted to be the first half of one address.
		if guess := user + "@" + c.EmailDomain; address == "" && !strings.ContainsAny(user, `<>@" `) && isAddress(guess) {
			address = guess
		}
	}
	return address, address != ""
}
