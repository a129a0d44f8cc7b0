package agents

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/picket-ha/picket/internal/param"
)

// The defaults of the ClusterLabs fence agents.
const (
	DefaultLoginTimeout = 5 * time.Second
	DefaultPowerTimeout = 20 * time.Second
)

// Timing bounds the steps of a fence through one device.
type Timing struct {
	Login time.Duration // logging in and asking for the identity
	Power time.Duration // from the command to the reading that confirms it
	Read  time.Duration // one reading
	Wait  time.Duration // pause between the command and the first reading
}

// AllParams returns the agent's own parameters, then those common to all
// agents that it does not declare itself.
func (a Agent) AllParams() []param.Spec {
	all := slices.Clone(a.Params)
	for _, common := range []param.Spec{
		{Name: "login_timeout", Type: param.Duration, Default: DefaultLoginTimeout.String(),
			Help: "Longest wait for the device to accept a login"},
		{Name: "power_timeout", Type: param.Duration, Default: cmp.Or(a.PowerTimeout, DefaultPowerTimeout).String(),
			Help: "Longest wait from a power command to the reading that confirms it"},
		{Name: "shell_timeout", Type: param.Duration,
			Help: "Longest wait for one reading; login_timeout unless given"},
		{Name: "power_wait", Type: param.Duration, Default: "0",
			Help: "Pause between a power command and the first reading"},
	} {
		if !slices.ContainsFunc(a.Params, func(own param.Spec) bool { return own.Name == common.Name }) {
			all = append(all, common)
		}
	}
	return all
}

// Validate finds what is wrong with values that already match AllParams. It does no I/O.
func (a Agent) Validate(v param.Values) []param.Problem {
	var problems []param.Problem
	for _, key := range []string{"login_timeout", "power_timeout", "shell_timeout"} {
		if limit, given := v[key].(time.Duration); given && limit <= 0 {
			problems = append(problems, param.Problem{Key: key,
				Cause: "a fence must end, so that the next level gets its turn", Remedy: "give a time above zero, or remove the key"})
		}
	}
	if port := v.Int("ipport"); v.Has("ipport") && (port < 1 || port > math.MaxUint16) {
		problems = append(problems, param.Problem{Key: "ipport", Cause: "is not a port", Remedy: "give a number from 1 to 65535"})
	}
	if a.Check != nil {
		problems = append(problems, a.Check(v)...)
	}
	return problems
}

// Configured is one device as the configuration describes it.
type Configured struct {
	Agent  Agent
	Values param.Values // secrets are named by NAME_file and read at every login
	// Distrust, if not empty, is why the device is flagged. Such a device is sent
	// nothing and confirms nothing.
	Distrust string
}

// Label names the device for the operator, such as "ipmi 198.51.100.1". It holds no secret.
func (c Configured) Label() string {
	v := c.Values
	// Plug-ins keep the names that their table was written with.
	host, plug := cmp.Or(v.String("ip"), v.String("ipaddr")), cmp.Or(v.String("plug"), v.String("port"))
	if host != "" && plug != "" {
		plug = "plug " + plug
	}
	return strings.Join(strings.Fields(c.Agent.Name+" "+host+" "+plug), " ")
}

func (c Configured) timing() Timing {
	if c.Agent.Timing != nil {
		return c.Agent.Timing(c.Values)
	}
	login := cmp.Or(c.Values.Duration("login_timeout"), DefaultLoginTimeout)
	return Timing{
		Login: login,
		Power: cmp.Or(c.Values.Duration("power_timeout"), c.Agent.PowerTimeout, DefaultPowerTimeout),
		Read:  cmp.Or(c.Values.Duration("shell_timeout"), login),
		Wait:  c.Values.Duration("power_wait"),
	}
}

// Target is a node and the ways to cut its power.
type Target struct {
	Node     string
	Identity Identity       // what the node last reported of itself
	Levels   [][]Configured // tried in order; the devices of one level go off together
}

// Deadline is the longest that one pass of PowerOff or PowerOn can take.
func (t Target) Deadline() time.Duration {
	var total time.Duration
	for _, devices := range t.Levels {
		limit := slowest(devices)
		total += limit.Login + limit.Wait + limit.Power
	}
	return total
}

// slowest returns limits that suit every device of a level.
func slowest(devices []Configured) Timing {
	var limit Timing
	for _, device := range devices {
		own := device.timing()
		limit = Timing{max(limit.Login, own.Login), max(limit.Power, own.Power), max(limit.Read, own.Read), max(limit.Wait, own.Wait)}
	}
	return limit
}
