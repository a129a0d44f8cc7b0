// Package systemd runs a systemd unit as a resource, over D-Bus.
package systemd

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/resources"
)

// Kind is the "systemd" resource.
var Kind = resources.Kind{
	Name: "systemd",
	Params: []param.Spec{
		{Name: "unit", Required: true, Help: "A service, mount, socket, timer or path unit; a bare name means a service."},
	},
	Timing:    defaultTiming,
	Check:     check,
	CheckHost: checkHost,
	New: func(host resources.Host, v param.Values) resources.Driver {
		return &driver{host: host, unit: unitName(v)}
	},
}

// Events do the watching; the interval only covers one that is lost.
var defaultTiming = resources.Timing{Start: 100 * time.Second, Stop: 190 * time.Second, Probe: 30 * time.Second, Interval: 10 * time.Second}

var (
	validName = regexp.MustCompile(`^[\w:.\\-]+(@[\w:.\\@-]+)?\.[a-z]+$`)
	supported = regexp.MustCompile(`\.(service|mount|socket|timer|path)$`)
	otherType = regexp.MustCompile(`\.(target|slice|scope|device|swap|automount)$`)
)

func unitName(v param.Values) string {
	name := v.String("unit")
	if supported.MatchString(name) || otherType.MatchString(name) {
		return name
	}
	return name + ".service"
}

func isService(unit string) bool { return path.Ext(unit) == ".service" }

func check(v param.Values) (resources.Traits, []param.Problem) {
	unit := unitName(v)
	traits := resources.Traits{NeedsFence: path.Ext(unit) == ".mount", Local: "unit " + unit}
	switch {
	case !validName.MatchString(unit) || len(unit) > 255:
		return traits, []param.Problem{{Key: "unit", Cause: fmt.Sprintf("%q is not the name of a unit", v.String("unit")),
			Remedy: "write it as systemctl shows it, with the instance after any @"}}
	case otherType.MatchString(unit):
		return traits, []param.Problem{{Key: "unit", Cause: unit + " can be inactive while the units behind it still run",
			Remedy: "list those units as resources instead"}}
	}
	return traits, nil
}

func checkHost(ctx context.Context, v param.Values) []param.Problem {
	var problems []param.Problem
	add := func(cause, remedy string) {
		problems = append(problems, param.Problem{Key: "unit", Cause: cause, Remedy: remedy})
	}
	if !booted() {
		add(errNoSystemd.Error(), `use kind = "process" instead`)
		return problems
	}
	ctx, cancel := context.WithTimeout(ctx, defaultTiming.Probe)
	defer cancel()
	name := unitName(v)
	u, err := inspect(ctx, name)
	switch {
	case err != nil:
		add(err.Error(), "run the check as root, on a host whose systemd answers")
	case u.load == "not-found":
		add(name+" is not installed on this host", "install it and run systemctl daemon-reload")
	case u.load != "loaded":
		add(fmt.Sprintf("%s cannot be started: its load state is %s", name, u.load), "see systemctl status "+name)
	case u.id != name:
		add(name+" is an alias", fmt.Sprintf("write unit = %q", u.id))
	case u.refusesManual:
		add(name+" refuses to be started or stopped on request", "remove RefuseManualStart and RefuseManualStop from it")
	}
	for _, starter := range append([]string{name}, u.triggeredBy...) {
		if s, err := inspect(ctx, starter); err == nil && strings.HasPrefix(s.fileState, "enabled") {
			add(fmt.Sprintf("%s is enabled, so systemd would start %s on every node at boot", starter, name), "run systemctl disable "+starter)
		}
	}
	return problems
}
