// Package process is the resource kind for a supervised program. Each program
// runs under a keeper, a small process that outlives the daemon.
package process

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/proc"
	"github.com/picket-ha/picket/resources"
)

// Kind is the "process" kind. A program that uses it must call Keep.
var Kind = resources.Kind{
	Name: "process",
	Params: []param.Spec{
		{Name: "command", Type: param.List, Required: true, Help: "The program and its arguments. No shell is involved."},
		{Name: "user", Help: "The user to run it as; by default the daemon's."},
		{Name: "directory", Default: "/", Help: "Its working directory."},
		{Name: "environment", Type: param.Table, Help: "Environment variables to add."},
		{Name: "stop_signal", Default: "TERM", Choices: []string{"TERM", "INT", "QUIT", "HUP", "USR1", "USR2", "WINCH", "KILL"},
			Help: "The signal that asks it to stop."},
		{Name: "stop_grace", Type: param.Duration, Default: "10s", Help: "How long it has to stop before it is killed."},
	},
	Timing:    resources.Timing{Start: 20 * time.Second, Stop: 30 * time.Second, Probe: 10 * time.Second, Interval: 10 * time.Second},
	Check:     check,
	CheckHost: checkHost,
	New:       newDriver,
}

func check(v param.Values) (_ resources.Traits, problems []param.Problem) {
	bad := func(key, cause, remedy string) {
		problems = append(problems, param.Problem{Key: key, Cause: cause, Remedy: remedy})
	}
	switch command := v.List("command"); {
	case len(command) == 0 || command[0] == "":
		bad("command", "it names no program", `write it as ["/usr/local/bin/app", "--flag"]`)
	case strings.ContainsRune(strings.Join(command, ""), 0):
		bad("command", "it holds a NUL character", "remove it")
	}
	if !filepath.IsAbs(v.String("directory")) {
		bad("directory", fmt.Sprintf("%q is not an absolute path", v.String("directory")), "begin it with /")
	}
	environment := v.Table("environment")
	for _, name := range slices.Sorted(maps.Keys(environment)) {
		switch {
		case name == "" || strings.ContainsRune(name, '=') || strings.ContainsRune(name+environment[name], 0):
			bad("environment", fmt.Sprintf("%q cannot be an environment variable", name), "use a name without = and no NUL characters")
		case slices.Contains([]string{"PICKET_TOKEN", "PICKET_SERVICE", "PICKET_NODE", markVariable}, name):
			bad("environment", name+" is set by Picket", "remove it")
		}
	}
	if timeout := v.Duration("stop_timeout"); timeout > 0 && timeout <= v.Duration("stop_grace") {
		bad("stop_timeout", fmt.Sprintf("it leaves no time to kill the program after stop_grace (%v)", v.Duration("stop_grace")),
			"raise stop_timeout or lower stop_grace")
	}
	return resources.Traits{}, problems
}

func checkHost(_ context.Context, v param.Values) (problems []param.Problem) {
	o, err := newOrder(v)
	if err != nil {
		return []param.Problem{{Key: "user", Cause: err.Error(), Remedy: "create the user on this host"}}
	}
	if info, err := os.Stat(o.Dir); err != nil || !info.IsDir() {
		problems = append(problems, param.Problem{Key: "directory", Cause: o.Dir + " is not a directory on this host",
			Remedy: "create it, unless an earlier resource of the service provides it"})
	}
	if _, err := o.program(); err != nil {
		problems = append(problems, param.Problem{Key: "command", Cause: err.Error(),
			Remedy: "install the program, and give each argument as an item of its own"})
	}
	return problems
}

// order is what a keeper is told to do.
type order struct {
	Command    []string
	Dir        string
	Env        []string // the last entry of a name counts
	Account    proc.Account
	StopSignal unix.Signal
	RunDir     string
	LogFile    string
}

func newOrder(v param.Values) (order, error) {
	account, err := proc.LookupAccount(v.String("user"))
	o := order{
		Command:    v.List("command"),
		Dir:        v.String("directory"),
		Env:        account.Environment(),
		Account:    account,
		StopSignal: unix.SignalNum("SIG" + v.String("stop_signal")),
	}
	for name, value := range v.Table("environment") {
		o.Env = append(o.Env, name+"="+value)
	}
	return o, err
}

// program finds the command's program as a shell would, in its own directory and PATH.
func (o order) program() (string, error) {
	name, dirs := o.Command[0], []string{""}
	if !strings.Contains(name, "/") {
		for _, entry := range o.Env {
			if path, ok := strings.CutPrefix(entry, "PATH="); ok {
				dirs = filepath.SplitList(path)
			}
		}
	}
	for _, dir := range dirs {
		path := filepath.Join(dir, name)
		if !filepath.IsAbs(path) {
			path = filepath.Join(o.Dir, path)
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path, nil
		}
	}
	return "", fmt.Errorf("there is no executable program %q", name)
}
