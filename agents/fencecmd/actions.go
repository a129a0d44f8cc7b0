package fencecmd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/picket-ha/picket/agents"
)

func (j job) perform(ctx context.Context, out *output) int {
	out.trace("%s: %s", j.action, j.devices[0].Label())
	switch j.action {
	case "validate-all":
		return exitOK
	case "status":
		return j.status(ctx, out)
	case "monitor":
		return out.fail(j.monitor(ctx))
	case "list", "list-status":
		return out.fail(j.list(ctx, out))
	case "diag":
		return out.fail(visit(ctx, j.devices[0], func(s *agents.Session) error { return s.Interrupt(ctx) }))
	}
	return out.fail(j.switchPower(ctx, out))
}

// visit does one thing in a session of its own.
func visit(ctx context.Context, device agents.Configured, do func(*agents.Session) error) error {
	session, err := agents.Login(ctx, device, agents.Identity{})
	if err == nil {
		defer session.Close()
		err = do(session)
	}
	if err != nil {
		return errors.New(device.Label() + ": " + agents.Explain(err))
	}
	return nil
}

// allOff reads every plug. A machine that is on its way off or on is not off.
func (j job) allOff(ctx context.Context) (bool, error) {
	off := true
	for _, device := range j.devices {
		err := visit(ctx, device, func(s *agents.Session) error {
			power, err := s.Power(ctx)
			off = off && power == agents.Off
			return err
		})
		if err != nil {
			return false, err
		}
	}
	return off, nil
}

func (j job) status(ctx context.Context, out *output) int {
	off, err := j.allOff(ctx)
	switch {
	case err != nil:
		return out.fail(err)
	case off:
		out.say("Status: OFF")
		return exitOff
	}
	out.say("Status: ON")
	return exitOK
}

// monitor asks whether the device answers, whatever it says of the power.
func (j job) monitor(ctx context.Context) error {
	if _, lists := j.options["separator"]; lists {
		_, err := j.outlets(ctx)
		return err
	}
	_, err := j.allOff(ctx)
	return err
}

func (j job) outlets(ctx context.Context) (outlets []agents.Outlet, err error) {
	err = visit(ctx, j.devices[0], func(s *agents.Session) (err error) {
		outlets, err = s.List(ctx)
		return err
	})
	return outlets, err
}

func (j job) list(ctx context.Context, out *output) error {
	outlets, err := j.outlets(ctx)
	for _, outlet := range outlets {
		// A line break in a name would make Pacemaker see another machine.
		columns := []string{outlet.ID, strings.Join(strings.Fields(outlet.Alias), " ")}
		if j.action == "list-status" {
			state, settled := map[agents.Power]string{agents.On: "ON", agents.Off: "OFF"}[outlet.Power]
			if !settled {
				state = "UNKNOWN"
			}
			columns = append(columns, state)
		}
		out.say(strings.Join(columns, j.options.String("separator")))
	}
	return err
}

// noObjection is the permission to send a command: whoever runs the program has decided.
func noObjection() error { return nil }

// switchPower performs on, off and reboot.
func (j job) switchPower(ctx context.Context, out *output) error {
	fencer := agents.NewFencer(agents.Target{Node: "the machine", Levels: [][]agents.Configured{j.devices}})
	defer fencer.Close()
	attempts := max(j.options.Int("retry_on"), 0)
	if j.action == "on" {
		err := powerOn(ctx, fencer, attempts+1, out)
		if err == nil {
			out.say("Success: Powered ON")
		}
		return err
	}

	fencer.Prepare(ctx)
	agents.Sleep(ctx, j.options.Duration("delay"))
	_, answers, err := fencer.PowerOff(ctx, noObjection)
	out.traceAnswers(answers)
	switch {
	case err != nil:
		return err
	case j.action == "off":
		out.say("Success: Powered OFF")
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, j.onLimit*time.Duration(min(attempts, 1000)))
	defer cancel()
	if err := powerOn(ctx, fencer, attempts, out); err != nil {
		out.warn(fmt.Sprintf("the fence succeeded, but %v", err))
	}
	out.say("Success: Rebooted")
	return nil
}

func powerOn(ctx context.Context, fencer *agents.Fencer, attempts int, out *output) error {
	err := errors.New("the machine stays off, since retry_on is 0")
	for range attempts {
		var answers []agents.Answer
		answers, err = fencer.PowerOn(ctx, noObjection)
		if out.traceAnswers(answers); err == nil || ctx.Err() != nil {
			break
		}
	}
	return err
}

func (o *output) traceAnswers(answers []agents.Answer) {
	for _, answer := range answers {
		o.trace("%s, after %s: %s", answer.Device, answer.Took.Round(time.Millisecond), answer.Text)
	}
}
