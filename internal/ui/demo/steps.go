package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
)

// script is the job. Its argument is the seconds that an epoch takes. However
// slow the machine is, it does not end before the demo has shown it running.
const script = `echo "training on GPU $CUDA_VISIBLE_DEVICES"
epoch=0
for loss in 2.31 1.12 0.64 0.41 0.33; do
  sleep "$1"
  echo "epoch $((epoch += 1))/5  loss $loss"
done
until [ -e ` + shownFile + ` ]; do sleep 0.1; done
`

const (
	shownFile = "shown"
	pollPause = 50 * time.Millisecond
)

// runSteps shows the steps, each followed by the time that it takes to read.
func (d *demo) runSteps(ctx context.Context) error {
	for _, step := range []struct {
		show func(context.Context) error
		read time.Duration
	}{
		{d.welcome, 2 * time.Second}, {d.showRule, 3 * time.Second}, {d.showStatus, 4 * time.Second}, {d.showForecast, 4 * time.Second},
		{d.submit, 3 * time.Second}, {d.freeGPU, 0}, {d.showMessages, 3 * time.Second}, {d.showRunning, 2 * time.Second},
		{d.followJob, time.Second}, {d.showEvents, time.Second}, {d.showNextSteps, 0},
	} {
		err := step.show(ctx)
		if err == nil && d.Paced {
			_, err = receive(ctx, time.After(step.read))
		}
		if err != nil {
			return err
		}
	}
	if d.Keep {
		d.relayMessages(ctx)
	}
	return nil
}

func (d *demo) welcome(context.Context) error {
	d.printLine("%s These GPUs and their users are made up, and no message", d.paint(banner, "[SIMULATED]"))
	d.printLine("leaves this machine. The watcher, its rules and the job are real.")
	d.printLine("\nThe dashboard, with a simulated week behind it: %s", d.address())
	return nil
}

func (d *demo) address() string { return d.paint(accent, fmt.Sprintf("http://%s/", d.dashboard)) }

func (d *demo) showRule(context.Context) error {
	d.heading("1. A rule says what counts as free, and what to do then")
	d.quote(fmt.Sprintf(shownRule, d.ruleDelay))
	return nil
}

func (d *demo) showStatus(ctx context.Context) error {
	d.heading("2. Every GPU is taken")
	d.command("gpuwatch status")
	snapshot, err := api.Snapshot.Call(ctx, d.client, api.None{})
	if err != nil {
		return err
	}
	return terminal.Status(d.Out, snapshot, d.Style)
}

func (d *demo) showForecast(ctx context.Context) error {
	d.heading("3. The week's history says when they are likely to be free")
	d.command("gpuwatch forecast")
	for {
		forecast, err := api.Forecast.Call(ctx, d.client, model.ForecastRequest{})
		if err != nil {
			return err
		}
		if !forecast.Learning {
			return terminal.Forecast(d.Out, forecast, d.Style)
		}
		time.Sleep(pollPause)
	}
}

func (d *demo) submit(ctx context.Context) error {
	d.heading("4. You queue a job, and go home")
	if err := os.WriteFile(d.path("train.sh"), []byte(script), 0o600); err != nil {
		return err
	}
	epoch := "0.4"
	if d.Paced {
		epoch = "3" // time to read the messages, and to find the job on the dashboard
	}
	args := []string{"sh", "train.sh", epoch}
	d.command("gpuwatch submit -- " + text.Shell(args))
	id, err := api.Submit.Call(ctx, d.client, model.SubmitRequest{
		Terms:    model.Terms{Need: model.Need{GPUs: 1}},
		Commands: []model.Command{{Name: "train.sh", Args: model.Convert[model.Raw](args)}},
		Dir:      model.Raw(d.dir), Env: model.Convert[model.Raw](os.Environ()), Umask: 0o077,
	})
	if err != nil {
		return err
	}
	d.printLine("%d", id)
	return d.showQueue(ctx)
}

func (d *demo) showQueue(ctx context.Context) error {
	d.command("gpuwatch queue")
	jobs, err := api.Queue.Call(ctx, d.client, model.QueueRequest{})
	if err != nil {
		return err
	}
	return terminal.Queue(d.Out, jobs, terminal.QueueOptions{Now: time.Now()}, d.Style)
}

func (d *demo) freeGPU(ctx context.Context) error {
	d.heading(fmt.Sprintf("5. %s's run on GPU %d ends", d.source.runs[freedGPU].user, freedGPU))
	d.printLine("The rule must hold for %s, in case that is only a pause between two runs.", d.ruleDelay)
	d.source.freed.Store(true)
	if _, err := api.Snapshot.Call(ctx, d.client, api.None{}); err != nil { // so that the watcher has seen it
		return err
	}
	return d.showQueue(ctx)
}

func (d *demo) showMessages(ctx context.Context) error {
	mail, mailErr := receive(ctx, d.mail)
	slack, slackErr := receive(ctx, d.slack)
	if err := errors.Join(mailErr, slackErr); err != nil {
		return err
	}
	d.heading("6. The rule fires, and tells you")
	d.showMail(mail)
	d.printLine("")
	d.showSlack(slack)
	return nil
}

func (d *demo) showRunning(ctx context.Context) error {
	for {
		jobs, err := api.Queue.Call(ctx, d.client, model.QueueRequest{})
		if err != nil {
			return err
		}
		if len(jobs) == 0 || !jobs[0].State.Waiting() {
			break
		}
		time.Sleep(pollPause)
	}
	d.heading("7. Your job has started on that GPU")
	if err := d.showQueue(ctx); err != nil {
		return err
	}
	return os.WriteFile(d.path(shownFile), nil, 0o600)
}

func (d *demo) followJob(ctx context.Context) error {
	d.command("gpuwatch logs -f 1")
	for request := (api.LogRequest{Job: 1}); ; {
		chunk, err := api.Log.Call(ctx, d.client, request)
		if err != nil || chunk.Over && len(chunk.Data) == 0 {
			return err
		}
		request = chunk.Next
		fmt.Fprintf(d.Out, "%s", chunk.Data)
		time.Sleep(pollPause)
	}
}

func (d *demo) showEvents(ctx context.Context) error {
	d.heading("8. The history has it all")
	d.command("gpuwatch events")
	if _, err := api.Info.Call(ctx, d.client, api.None{}); err != nil { // it answers once all are written
		return err
	}
	news, err := api.Follow.Call(ctx, d.client, 0)
	for _, e := range news.Events {
		err = errors.Join(err, terminal.Event(d.Out, e, d.Style))
	}
	return err
}

func (d *demo) showNextSteps(context.Context) error {
	if !d.Keep {
		d.heading("That was the story")
		d.printLine("`gpuwatch demo --keep` stays afterwards, for the dashboard and your own commands.")
		d.printLine("On a machine with GPUs, begin with `gpuwatch status` and `gpuwatch init`.")
		return nil
	}
	d.heading("The watcher runs on until Ctrl-C, which removes all of it")
	d.printLine("The dashboard is at %s. In another terminal, try:\n", d.address())
	for _, variable := range [][2]string{{"SOCKET", "socket"}, {"STATE_DIR", "state"}, {"LOCK_DIR", "locks"}} {
		d.printLine("  export GPUWATCH_%s=%s", variable[0], text.Shell([]string{d.path(variable[1])}))
	}
	d.printLine("  gpuwatch submit --array 1-3 -- sleep 20\n  gpuwatch queue\n  gpuwatch book --gpus 2 --at 'tomorrow 14:00' --for 4h\n  gpuwatch report")
	return nil
}

// relayMessages shows those that the rules go on to send.
func (d *demo) relayMessages(ctx context.Context) {
	for {
		select {
		case m := <-d.mail:
			d.printLine("")
			d.showMail(m)
		case m := <-d.slack:
			d.printLine("")
			d.showSlack(m)
		case <-ctx.Done():
			return
		}
	}
}
