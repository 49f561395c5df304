// Package setup does the work of init: it learns where messages should go, sends
// a test, and writes the first config.
package setup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// Flags are the answers that the command line gives. Each may be empty.
type Flags struct{ Email, MailServer, SlackWebhook string }

// A destination is where messages are to go.
type destination interface {
	// complete asks for what is not known yet.
	complete(context.Context, *Terminal) error
	// correct asks for everything again, after a test has failed.
	correct(context.Context, *Terminal) error
	notifier() config.FirstNotifier
}

// A Setup is one run of init.
type Setup struct {
	destinations []destination
	terminal     *Terminal
	out          io.Writer
}

// New checks the flags. With a nil terminal nothing is asked, so they must be enough.
func New(flags Flags, terminal *Terminal, out io.Writer) (*Setup, error) {
	s := &Setup{terminal: terminal, out: out}
	if flags.Email != "" {
		m, err := mailboxFrom(flags)
		if err != nil {
			return nil, err
		}
		if m.server.host == "" && terminal == nil {
			return nil, fmt.Errorf("%s; give it with --mail-server HOST[:PORT], or run this on a terminal", whyNoServer(m.address))
		}
		s.destinations = append(s.destinations, m)
	} else if flags.MailServer != "" {
		return nil, errors.New("--mail-server needs --email, the address that mail goes to")
	}
	if flags.SlackWebhook != "" {
		w := new(webhook)
		if err := w.setURL(flags.SlackWebhook); err != nil {
			return nil, fmt.Errorf("--slack-webhook: %w", err)
		}
		s.destinations = append(s.destinations, w)
	}
	return s, nil
}

func mailboxFrom(flags Flags) (*mailbox, error) {
	m := new(mailbox)
	if err := m.setAddress(flags.Email); err != nil {
		return nil, fmt.Errorf("--email: %w", err)
	}
	if flags.MailServer != "" {
		if err := m.setServer(flags.MailServer); err != nil {
			return nil, fmt.Errorf("--mail-server: %w", err)
		}
	}
	return m, nil
}

// A Result is what a run has left behind.
type Result struct {
	// Path is the config's, or empty if none was written.
	Path string
	// Ready says that it has notifiers, and that a test went through each.
	Ready bool
}

// Run writes the config that configFlag leads to. One whose test has failed is
// written too, and returned with an error: the cure may be a key that init lacks.
func (s *Setup) Run(ctx context.Context, configFlag string) (Result, error) {
	path, err := config.NewPath(configFlag)
	if err == nil && len(s.destinations) == 0 && s.terminal != nil {
		err = s.askDestination(ctx)
	}
	if err != nil {
		return Result{}, err
	}
	if len(s.destinations) == 0 {
		if path, err = config.WriteStarter(path); err == nil {
			say(s.out, "Wrote a starter config. Edit it, then run `gpuwatch check`.")
		}
		return Result{Path: path}, err
	}

	var notifiers []config.FirstNotifier
	var failures []error
	for _, d := range s.destinations {
		sent, err := s.try(ctx, d)
		if err != nil {
			return Result{}, err
		}
		n := d.notifier()
		if notifiers = append(notifiers, n); !sent && n.Missing == "" {
			failures = append(failures, fmt.Errorf("notifier %q does not work yet; correct it in %s or in the secret's file beside it, then run `%s`",
				n.Name, path, Command(configFlag, "check", "--send", n.Name)))
		}
	}
	emptyFiles, err := config.WriteFirst(path, notifiers)
	if err != nil {
		return Result{}, err
	}
	say(s.out, "Wrote a config with a rule that tells you when a GPU has been free for 2 minutes.")
	for _, file := range emptyFiles {
		say(s.out, "No mail goes out until you put the password in %s. Then run `%s` and `%s`.",
			file, Command(configFlag, "check", "--send", mailName), Command(configFlag, "start"))
	}
	return Result{Path: path, Ready: len(failures)+len(emptyFiles) == 0}, errors.Join(failures...)
}

// Command writes a gpuwatch command that reads the same config as this one.
func Command(configFlag string, args ...string) string {
	if configFlag != "" {
		args = append(args, "--config", configFlag)
	}
	return "gpuwatch " + text.Shell(args)
}

func (s *Setup) askDestination(ctx context.Context) error {
	say(s.out, "gpuwatch can tell you when a GPU is free, by mail or in a chat such as Slack.")
	say(s.out, "To get a Slack webhook, see https://api.slack.com/messaging/webhooks")
	return s.terminal.ask(ctx, "Mail address or webhook, or Enter for neither", "", func(answer string) error {
		m, w := new(mailbox), new(webhook)
		switch {
		case answer == "":
		case w.setURL(answer) == nil:
			s.destinations = append(s.destinations, w)
		case !strings.Contains(answer, "/") && m.setAddress(answer) == nil:
			s.destinations = append(s.destinations, m)
		default:
			return errors.New("type an address such as alice@example.org, or a webhook that starts with https://")
		}
		return nil
	})
}

// try completes a destination and tests it, for as long as the user wants to correct it.
func (s *Setup) try(ctx context.Context, d destination) (sent bool, err error) {
	if s.terminal == nil {
		return d.notifier().Missing == "" && s.test(ctx, d), ctx.Err()
	}
	for err = d.complete(ctx, s.terminal); err == nil; err = d.correct(ctx, s.terminal) {
		if sent = s.test(ctx, d); sent || ctx.Err() != nil {
			return sent, ctx.Err()
		}
		if again, err := s.terminal.Confirm(ctx, "Try again? If not, the config is written as it is."); !again {
			return false, err
		}
	}
	return false, err
}

// test sends a test message, and says how that went.
func (s *Setup) test(ctx context.Context, d destination) (sent bool) {
	n := d.notifier()
	say(s.out, "Sending a test message through %q...", n.Name)
	switch err := sendFirst(ctx, n); {
	case err == nil:
		say(s.out, "It was sent.")
		return true
	case ctx.Err() == nil:
		say(s.out, "It was not sent: %v", err)
	}
	return false
}

func sendFirst(ctx context.Context, n config.FirstNotifier) error {
	defaults, err := config.Load("")
	if err != nil {
		return err
	}
	notifier, err := n.Settings.Notifier()
	if err != nil {
		return err
	}
	return SendTest(ctx, notifier, n.Name, defaults.Host)
}
