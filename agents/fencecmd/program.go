// Package fencecmd turns an agent into a ClusterLabs fence agent, a program that
// Pacemaker or an operator runs with parameters on standard input or as flags.
package fencecmd

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/version"
)

// The exit statuses of the protocol.
const (
	exitOK     = 0
	exitFailed = 1
	exitOff    = 2 // from the status action only
)

// Program is one fence agent.
type Program struct {
	Agent agents.Agent
	Diag  bool // the device is an agents.Interrupter
}

// Main runs the program and exits.
func (p Program) Main() {
	// A signal ends the action in good order, so that the device's session is closed.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := p.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

// Run performs one action and returns the exit status. With no arguments, the
// parameters are read from stdin.
func (p Program) Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	out := &output{name: p.name(), stdout: stdout, log: stderr}
	raw, err := p.readInput(args, stdin)
	if err != nil {
		return out.fail(err)
	}
	switch action := strings.ToLower(raw["action"]); {
	case isTrue(raw["help"]):
		p.writeHelp(stdout)
		return exitOK
	case isTrue(raw["version"]):
		out.say(version.String())
		return exitOK
	case action == "metadata" || action == "meta-data" || action == "manpage":
		return out.fail(p.writeMetadata(stdout))
	}
	job, err := p.plan(ctx, raw)
	if err != nil {
		return out.fail(err)
	}
	closeLog, err := out.configure(job.options)
	if err != nil {
		return out.fail(err)
	}
	defer closeLog()
	return job.perform(ctx, out)
}

func (p Program) name() string { return "fence_picket_" + p.Agent.Name }

// hasPlugs reports whether one device controls several machines.
func (p Program) hasPlugs() bool {
	_, found := param.Find(p.Agent.Params, "plug")
	return found
}

func (p Program) actions() []string {
	actions := []string{"on", "off", "reboot", "status"}
	if p.hasPlugs() {
		actions = append(actions, "list", "list-status")
	}
	actions = append(actions, "monitor", "metadata", "manpage", "validate-all")
	if p.Diag {
		actions = append(actions, "diag")
	}
	return actions
}

// scripted are the secrets that the stock agents can take from a script.
var scripted = map[string]string{"password": "S", "snmp_priv_passwd": "R"}

// options are the parameters that belong to the command line and not to the device.
func (p Program) options() []param.Spec {
	specs := []param.Spec{
		{Name: "action", Aliases: []string{"option"}, Flag: "o", Default: "reboot", Help: "What to do: " + strings.Join(p.actions(), ", ")},
	}
	if p.hasPlugs() {
		specs = append(specs, param.Spec{Name: "separator", Flag: "C", Default: ",", Help: "Separator between the columns of a list"})
	} else {
		specs = append(specs,
			param.Spec{Name: "plug", Aliases: []string{"port"}, Flag: "n", Help: "The device's address, if port_as_ip is set"},
			param.Spec{Name: "port_as_ip", Type: param.Bool, Help: "Take the device's address from plug"})
	}
	for _, secret := range p.Agent.Params {
		if flag, can := scripted[secret.Name]; can {
			script := param.Spec{Name: secret.Name + "_script", Flag: flag, Help: "Shell command that prints " + secret.Name}
			for _, alias := range secret.Aliases {
				script.Aliases = append(script.Aliases, alias+"_script")
			}
			specs = append(specs, script)
		}
	}
	return append(specs, []param.Spec{
		{Name: "plug_separator", Default: ",", Help: "Separator between several plugs, which go off together"},
		{Name: "delay", Type: param.Duration, Default: "0", Help: "Wait before off or reboot"},
		{Name: "retry_on", Type: param.Int, Default: "1", Help: "Attempts to power on after a reboot's off; the on action makes one more"},
		{Name: "stonith_status_sleep", Type: param.Duration, Help: "Shortest pause between two readings"},
		{Name: "disable_timeout", Help: "Lift the login, power and shell timeouts (true or false); true by default under Pacemaker"},
		{Name: "quiet", Flag: "q", Type: param.Bool, Help: "Write nothing to standard error once the parameters are accepted"},
		{Name: "verbose", Flag: "v", Type: param.Bool, Help: "Log each step"},
		{Name: "verbose_level", Type: param.Int, Help: "Above 0, the same as verbose"},
		{Name: "debug_file", Aliases: []string{"debug"}, Flag: "D", Help: "Also append the log to this file"},
		{Name: "version", Flag: "V", Type: param.Bool, Help: "Print the version and exit"},
		{Name: "help", Flag: "h", Type: param.Bool, Help: "Print this help and exit"},
	}...)
}

// specs are all the parameters that the program takes, action first.
func (p Program) specs() []param.Spec {
	options := p.options()
	specs := slices.Concat(options[:1], p.Agent.AllParams())
	for _, secret := range p.Agent.Params {
		if secret.Secret {
			specs = append(specs, param.Spec{Name: secret.Name + param.FileSuffix, Help: "File that holds " + secret.Name})
		}
	}
	return append(specs, options[1:]...)
}

// output keeps results, which programs read, apart from the log.
type output struct {
	name    string
	stdout  io.Writer
	log     io.Writer
	verbose bool
}

func (o *output) configure(options param.Values) (closeLog func(), err error) {
	o.verbose = options.Bool("verbose")
	if options.Has("verbose_level") {
		o.verbose = options.Int("verbose_level") > 0
	}
	log, closeLog := o.log, func() {}
	if options.Bool("quiet") {
		log = io.Discard
	}
	if options.Has("debug_file") {
		file, err := os.OpenFile(options.String("debug_file"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return nil, fmt.Errorf("debug_file: %w", err)
		}
		log, closeLog = io.MultiWriter(log, file), func() { _ = file.Close() }
	}
	o.log = log
	return closeLog, nil
}

func (o *output) say(line string) { _, _ = fmt.Fprintln(o.stdout, line) }

func (o *output) warn(text string) {
	for line := range strings.SplitSeq(text, "\n") {
		_, _ = fmt.Fprintf(o.log, "%s: %s\n", o.name, line)
	}
}

func (o *output) trace(format string, args ...any) {
	if o.verbose {
		o.warn(fmt.Sprintf(format, args...))
	}
}

// fail reports an error, if there is one, and returns the exit status.
func (o *output) fail(err error) int {
	if err == nil {
		return exitOK
	}
	o.warn(err.Error())
	return exitFailed
}
