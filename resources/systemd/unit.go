package systemd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/godbus/dbus/v5"
)

// recheckPause bounds the wait for what sends no event, and for events lost
// while systemd re-executes.
const recheckPause = 250 * time.Millisecond

// unit is what systemd says of a unit at one moment.
type unit struct {
	id, load, active, sub, fileState string
	result                           string // why it last failed
	job                              uint32 // the pending job, or 0
	processes                        int    // counted only while it is down
	triggers, triggeredBy            []string
	environmentFiles                 []string
	refusesManual                    bool
	startTimeout, stopTimeout        time.Duration // 0 if there is none
}

func (u unit) up() bool {
	return slices.Contains([]string{"active", "reloading", "refreshing"}, u.active)
}

// down says that systemd is done with the unit, which may have left processes.
func (u unit) down() bool { return (u.active == "inactive" || u.active == "failed") && u.job == 0 }

func (u unit) gone() bool { return u.down() && u.processes == 0 }

func (u unit) String() string {
	text := fmt.Sprintf("%s is %s (%s)", u.id, u.active, u.sub)
	if u.result != "" && u.result != "success" {
		text += " with result " + u.result
	}
	if u.job != 0 {
		text += " and has a job pending"
	}
	if u.processes > 0 {
		text += fmt.Sprintf(" and has %d processes left", u.processes)
	}
	return text
}

func inspect(ctx context.Context, name string) (u unit, err error) {
	err = system.do(ctx, func(c *connection) error {
		properties, err := c.GetAllPropertiesContext(ctx, name)
		if err != nil {
			return err
		}
		if u = parseUnit(properties); !u.down() || property[string](properties, "ControlGroup") == "" {
			return nil
		}
		var processes [][]any
		err = c.call(ctx, "GetUnitProcesses", name).Store(&processes)
		u.processes = len(processes)
		return ignoreUnloaded(err)
	})
	if err != nil {
		return unit{}, fmt.Errorf("look at %s: %w", name, err)
	}
	return u, nil
}

func parseUnit(p map[string]any) unit {
	u := unit{
		id:            property[string](p, "Id"),
		load:          property[string](p, "LoadState"),
		active:        property[string](p, "ActiveState"),
		sub:           property[string](p, "SubState"),
		fileState:     property[string](p, "UnitFileState"),
		result:        property[string](p, "Result"),
		triggers:      property[[]string](p, "Triggers"),
		triggeredBy:   property[[]string](p, "TriggeredBy"),
		refusesManual: property[bool](p, "RefuseManualStart") || property[bool](p, "RefuseManualStop"),
		startTimeout:  microseconds(property[uint64](p, "TimeoutStartUSec")),
		stopTimeout:   microseconds(property[uint64](p, "TimeoutStopUSec")),
	}
	if job := property[[]any](p, "Job"); len(job) > 0 {
		u.job, _ = job[0].(uint32)
	}
	for _, file := range property[[][]any](p, "EnvironmentFiles") {
		path, _ := file[0].(string)
		u.environmentFiles = append(u.environmentFiles, path)
	}
	return u
}

func property[T any](properties map[string]any, name string) T {
	value, _ := properties[name].(T)
	return value
}

// microseconds turns systemd's "infinity", the largest uint64, into 0, and with
// it any limit so long that sums of it would overflow.
func microseconds(n uint64) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	if n > uint64(century/time.Microsecond) {
		return 0
	}
	return time.Duration(n) * time.Microsecond
}

// await returns the unit once it satisfies done, or as last seen with an error.
func await(ctx context.Context, name string, done func(unit) bool) (unit, error) {
	events, stop := system.listen(name)
	defer stop()
	var last unit
	for {
		u, err := inspect(ctx, name)
		switch {
		case err != nil && last.id != "":
			return last, fmt.Errorf("%s: %w", last, err)
		case err != nil || done(u):
			return u, err
		}
		last = u
		select {
		case <-ctx.Done():
			return u, fmt.Errorf("%s: %w", u, ctx.Err())
		case <-events:
		case <-time.After(recheckPause):
		}
	}
}

// request makes a call whose answer is only success or failure.
func request(ctx context.Context, method string, args ...any) error {
	return system.do(ctx, func(c *connection) error { return c.call(ctx, method, args...).Err })
}

// ignoreUnloaded drops the error for a unit that systemd has forgotten, which it
// does only once nothing of it is left.
func ignoreUnloaded(err error) error {
	if refusal, ok := errors.AsType[dbus.Error](err); ok && refusal.Name == managerName+".NoSuchUnit" {
		return nil
	}
	return err
}
