package fencecmd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/proc"
)

// unlimited stands for a timeout of zero, which the protocol reads as none.
const unlimited = 24 * time.Hour

// job is an action with checked parameters.
type job struct {
	action  string
	options param.Values
	devices []agents.Configured // one for each plug
	// onLimit bounds the power-on of a reboot even when timeouts are lifted: the
	// fence is complete by then, and the cluster is waiting to hear of it.
	onLimit time.Duration
}

// plan checks the parameters, and reports all that is wrong with them at once.
func (p Program) plan(ctx context.Context, raw map[string]string) (job, error) {
	own, device, problems := p.split(raw)
	options, wrong := param.CheckText(p.options(), own)
	problems = append(problems, wrong...)
	j := job{action: strings.ToLower(options.String("action")), options: options}
	if !slices.Contains(p.actions(), j.action) {
		problems = append(problems, param.Problem{Key: "action", Cause: fmt.Sprintf("this agent has no action %q", j.action),
			Remedy: "use one of " + strings.Join(p.actions(), ", ")})
	}
	lift, wrong := liftsTimeouts(options)
	problems = slices.Concat(problems, wrong, j.runScripts(ctx, device))
	if options.Bool("port_as_ip") && options.Has("plug") {
		device["ip"] = options.String("plug")
	}

	agent := p.Agent
	agent.Poll = max(agent.Poll, options.Duration("stonith_status_sleep"))
	specs := agent.AllParams()
	if slices.Contains([]string{"list", "list-status", "monitor", "validate-all"}, j.action) {
		for i := range specs {
			specs[i].Required = specs[i].Required && specs[i].Name != "plug"
		}
	}
	for _, text := range perPlug(device, options.String("plug_separator")) {
		values, wrong := param.CheckText(specs, text)
		j.onLimit = limitTimeouts(values, lift)
		if len(wrong) == 0 {
			wrong = agent.Validate(values)
		}
		problems = append(problems, wrong...)
		j.devices = append(j.devices, agents.Configured{Agent: agent, Values: values})
	}
	return j, join(problems)
}

func join(problems []param.Problem) error {
	var errs []error
	for i, problem := range problems {
		if !slices.Contains(problems[:i], problem) {
			errs = append(errs, problem)
		}
	}
	return errors.Join(errs...)
}

// split parts the command line's own parameters from the device's. As with the
// stock agents, an empty value is none.
func (p Program) split(raw map[string]string) (own, device map[string]string, problems []param.Problem) {
	own, device = map[string]string{}, map[string]string{}
	specs, options := p.specs(), p.options()
	for _, key := range slices.Sorted(maps.Keys(raw)) {
		value := raw[key]
		_, known := param.Find(specs, key)
		switch _, isOption := param.Find(options, key); {
		case !known:
			problems = append(problems, param.Unknown(specs, key))
		case value == "" && key != "action": // no action at all would mean reboot
		case isOption:
			own[key] = value
		default:
			device[key] = value
		}
	}
	return own, device, problems
}

func perPlug(device map[string]string, separator string) []map[string]string {
	plugs, given := device["plug"]
	if !given {
		return []map[string]string{device}
	}
	var each []map[string]string
	for plug := range strings.SplitSeq(plugs, separator) {
		one := maps.Clone(device)
		one["plug"] = strings.TrimSpace(plug)
		each = append(each, one)
	}
	return each
}

// liftsTimeouts reads disable_timeout, which unlike other booleans takes a word as a flag.
func liftsTimeouts(options param.Values) (bool, []param.Problem) {
	const key = "disable_timeout"
	if !options.Has(key) {
		return os.Getenv("PCMK_service") == "pacemaker-fenced", nil
	}
	values, problems := param.CheckText([]param.Spec{{Name: key, Type: param.Bool}}, map[string]string{key: options.String(key)})
	return values.Bool(key), problems
}

// limitTimeouts makes unlimited the timeouts that are zero or lifted, and
// returns the time that a power-on would otherwise have had.
func limitTimeouts(values param.Values, lift bool) time.Duration {
	onLimit := max(values.Duration("power_timeout"), agents.DefaultPowerTimeout) + values.Duration("power_wait")
	for _, key := range []string{"login_timeout", "power_timeout", "shell_timeout"} {
		if lift || values.Has(key) && values.Duration(key) == 0 {
			values[key] = unlimited
		}
	}
	return onLimit
}

var shellVariable = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*=`)

// runScripts sets each secret that a script prints. What a script writes is
// never shown, whether it succeeds or not.
func (j job) runScripts(ctx context.Context, device map[string]string) (problems []param.Problem) {
	const patience = time.Minute
	for _, secret := range slices.Sorted(maps.Keys(scripted)) {
		key := secret + "_script"
		if !j.options.Has(key) {
			continue
		}
		if device[secret] = "not yet known"; j.action == "validate-all" {
			continue
		}
		dir, _ := os.Getwd() // without one, the script runs in /
		ctx, cancel := context.WithTimeout(ctx, patience)
		result, err := proc.Run(ctx, proc.Cmd{Path: "/bin/sh", Args: []string{"-c", j.options.String(key)}, Dir: dir,
			Env: slices.DeleteFunc(os.Environ(), func(entry string) bool { return !shellVariable.MatchString(entry) })})
		cancel()
		if printed := strings.TrimRight(string(result.Stdout), " \t\r\n"); err == nil && result.Code == 0 && printed != "" {
			device[secret] = printed
		} else {
			problems = append(problems, param.Problem{Key: key, Cause: "the command failed, printed nothing or took over a minute", Remedy: "try it in a shell"})
		}
	}
	return problems
}
