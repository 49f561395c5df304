package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/notify"
)

// The words that stand for a person in Notify.To.
const (
	Owner    = "owner"    // the user whom an event is about
	Intruder = "intruder" // the user of the process on someone else's GPU
)

// Notify sends a message.
type Notify struct {
	Via     []string `yaml:"via" doc:"The notifiers to send through."`
	To      []string `yaml:"to" doc:"Addresses in place of the notifier's own; owner is the user whom it is about, and intruder the one who is on their GPU."`
	Subject string   `yaml:"subject" doc:"A Go template for the subject line."`
	Text    string   `yaml:"message" doc:"A Go template for the text."`

	subject, text *template.Template
}

func (*Notify) mainKey() string { return "via" }

func (n *Notify) check(d *decoder, s section) {
	if via, _ := s.get("via"); !s.has("via") || len(via.items()) == 0 {
		d.failf(s.place(), "notify needs a notifier: `notify: NAME`, or `notify: {via: NAME}` with to, subject or message")
	}
	n.Via = d.checkRecipients(s, n.Via, n.To)
	n.subject = d.template(s, "subject", n.Subject)
	n.text = d.template(s, "message", n.Text)
}

// checkRecipients checks the via and the to of an action, and returns each notifier once.
func (d *decoder) checkRecipients(s section, notifiers, addresses []string) []string {
	via, _ := s.get("via")
	viaPlace := via.itemPlaces()
	for _, name := range notifiers {
		if _, ok := d.config.Notifiers[name]; !ok && !d.full() {
			d.failf(viaPlace(name), "%v", d.config.unknownNotifier(name))
		}
	}
	notifiers = distinct(notifiers)
	for _, name := range notifiers {
		if len(addresses) == 0 && d.config.Reaches(name) != nil {
			d.warnf(viaPlace(name), "this message has no recipient; set `to` here or in notifier %q", name)
		}
	}
	byMail := slices.ContainsFunc(notifiers, func(name string) bool { return d.config.Notifiers[name].Type == "email" })
	recipients, _ := s.get("to")
	toPlace := recipients.itemPlaces()
	for _, to := range addresses {
		if byMail && to != Owner && to != Intruder && !isAddress(to) {
			d.failf(toPlace(to), "%q is not a mail address; write one such as alice@example.org, or owner", to)
		}
	}
	return notifiers
}

func distinct(names []string) []string {
	seen := make(map[string]bool)
	return slices.DeleteFunc(names, func(name string) bool {
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
}

// Notifier returns the notifier of this name. It may be among [Config.Blocked].
func (c *Config) Notifier(name string) (notify.Notifier, error) {
	n, ok := c.Notifiers[name]
	if !ok {
		return nil, c.unknownNotifier(name)
	}
	return n.Notifier, nil
}

func (c *Config) unknownNotifier(name string) error {
	hint := "define it under notifiers in the config"
	if strings.Contains(name, ",") {
		hint = "a list needs brackets: [" + name + "]"
	} else if len(c.Notifiers) > 0 {
		hint = text.Suggest(name, slices.Sorted(maps.Keys(c.Notifiers)))
	}
	return fmt.Errorf("unknown notifier %q; %s", name, hint)
}

// Apply puts the templates in place of a message's default wording. One that
// fails keeps that wording, so the message is good to send even beside an error.
func (n *Notify) Apply(m notify.Message) (notify.Message, error) {
	if n.subject == nil && n.text == nil {
		return m, nil
	}
	data := newView(m)
	subject, subjectErr := render(n.subject, data, m.Subject)
	body, textErr := render(n.text, data, m.Text)
	m.Subject, m.Text = text.Line(strings.Join(strings.Fields(subject), " ")), body
	return m, errors.Join(subjectErr, textErr)
}
