// Package plugin fences through any program that follows the ClusterLabs
// fence-agent protocol. Parameters and secrets reach it on standard input only.
// A power-off counts when "off" has succeeded and a separate "status" says so.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/proc"
)

// The exit statuses of the status action.
const (
	statusOn  = 0
	statusOff = 2
)

// Names reports whether an agent's name in the configuration means a plug-in:
// a bare name that starts with fence_, or an absolute path.
func Names(name string) bool {
	return filepath.IsAbs(name) || strings.HasPrefix(name, "fence_") && !strings.Contains(name, "/")
}

// Agent returns the agent that runs a program. Its values come from Values.
func Agent(program string) agents.Agent {
	return agents.Agent{
		Name:    filepath.Base(program),
		Summary: "The fence agent " + program,
		Poll:    250 * time.Millisecond,
		// Python exits with 2, which is also "off", on some errors of usage.
		NeedsAcceptance: true,
		Timing:          timing,
		Open: func(ctx context.Context, v param.Values) (agents.Device, error) {
			d, problems := prepare(ctx, program, v)
			if len(problems) > 0 {
				return nil, problems[0]
			}
			return d, nil
		},
	}
}

// CheckHost finds what would stop the plug-in on this host: a missing program,
// parameters that its metadata rejects, unreadable secrets. It contacts no device.
func CheckHost(ctx context.Context, program string, v param.Values) []param.Problem {
	ctx, cancel := context.WithTimeout(ctx, timing(v).Login)
	defer cancel()
	_, problems := prepare(ctx, program, v)
	return problems
}

// device is a plug-in with its input ready.
type device struct {
	path    string
	input   string
	secrets []string
}

func prepare(ctx context.Context, program string, v param.Values) (*device, []param.Problem) {
	path, err := locate(program)
	if err != nil {
		return nil, []param.Problem{{Key: "agent", Cause: program + " is not an executable program on this host",
			Remedy: "install it (most are in the package fence-agents), or give its full path"}}
	}
	d := &device{path: path}
	m, err := d.describe(ctx)
	if err != nil {
		return nil, []param.Problem{{Key: "agent", Cause: program + " cannot be used: " + err.Error(),
			Remedy: "choose an agent that switches power, and try it with: echo action=metadata | " + path}}
	}
	settings, problems := m.settings(v)
	for _, s := range settings {
		if s.fromFile {
			if s.value, err = param.ReadSecret(s.value); err != nil {
				problems = append(problems, param.Problem{Key: s.key, Cause: err.Error(), Remedy: "put the secret in that file, on every node"})
			}
			d.secrets = append(d.secrets, s.value)
		}
		d.input += s.name + "=" + protect(s.value) + "\n"
	}
	return d, problems
}

// locate looks where Pacemaker does, and then in PATH.
func locate(program string) (string, error) {
	if !filepath.IsAbs(program) {
		if path, err := exec.LookPath("/usr/sbin/" + program); err == nil {
			return path, nil
		}
	}
	return exec.LookPath(program)
}

// protect quotes a value whose ends the plug-in would strip.
func protect(value string) string {
	if value != strings.TrimSpace(value) || len(value) > 1 && value[0] == '"' && value[len(value)-1] == '"' {
		return `"` + value + `"`
	}
	return value
}

func (d *device) describe(ctx context.Context) (metadata, error) {
	result, err := d.run(ctx, "metadata")
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return metadata{}, errors.New("it did not print its metadata in time")
	case err != nil:
		return metadata{}, err
	case result.Code != 0:
		return metadata{}, d.failure("metadata", result)
	}
	return parseMetadata(result.Stdout)
}

func (d *device) run(ctx context.Context, action string) (proc.Result, error) {
	return proc.Run(ctx, proc.Cmd{Path: d.path, Stdin: []byte("action=" + action + "\n" + d.input)})
}

func (d *device) Read(ctx context.Context) (agents.Reading, error) {
	result, err := d.run(ctx, "status")
	switch {
	case err != nil:
		return agents.Reading{}, d.cutShort("status", err)
	case result.Code == statusOn:
		return agents.Reading{Power: agents.On, Raw: "on"}, nil
	case result.Code == statusOff:
		return agents.Reading{Power: agents.Off, Raw: "off"}, nil
	}
	return agents.Reading{}, d.failure("status", result)
}

func (d *device) Set(ctx context.Context, to agents.Power) error {
	action := "off"
	if to == agents.On {
		action = "on"
	}
	result, err := d.run(ctx, action)
	switch {
	case err != nil:
		return d.cutShort(action, err)
	case result.Code != 0:
		return d.failure(action, result)
	}
	return nil
}

func (d *device) Close(context.Context) error { return nil }

func (d *device) cutShort(action string, err error) error {
	switch {
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w: the plug-in was killed when its %s action ran out of time", agents.ErrUnreachable, action)
	}
	return fmt.Errorf("the plug-in's %s action did not finish: %s", action, agents.Redact(err.Error(), d.secrets))
}

// logPrefix is the time and level that the stock agents put before a message.
var logPrefix = regexp.MustCompile(`^[\d-]+ [\d:,.]+ [A-Z]+: `)

// failure quotes the plug-in's last words.
func (d *device) failure(action string, result proc.Result) error {
	const most = 2
	var said []string
	for line := range strings.Lines(agents.Redact(string(result.Stdout)+"\n"+string(result.Stderr), d.secrets)) {
		line = strings.TrimSpace(logPrefix.ReplaceAllString(line, ""))
		if line != "" && !strings.HasPrefix(line, "Please use '-h'") && !slices.Contains(said[max(0, len(said)-most):], line) {
			said = append(said, line)
		}
	}
	words := strings.Join(said[max(0, len(said)-most):], " / ")
	return fmt.Errorf("the plug-in's %s action exited with status %d, saying %q; run it by hand with the same parameters to see more", action, result.Code, words)
}
