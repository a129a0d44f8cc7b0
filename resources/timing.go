package resources

import (
	"cmp"
	"slices"
	"time"

	"github.com/picket-ha/picket/internal/param"
)

// The common parameters declare no default, because a Timer may supply it.
var commonParams = []param.Spec{
	{Name: "start_timeout", Type: param.Duration, Help: "How long a start or a repair may take."},
	{Name: "stop_timeout", Type: param.Duration, Help: "How long a stop may take before it counts as failed."},
	{Name: "monitor_timeout", Type: param.Duration, Help: "How long one check may take."},
	{Name: "monitor_interval", Type: param.Duration, Help: "The time between checks."},
}

var defaultTiming = Timing{Start: time.Minute, Stop: time.Minute, Probe: 20 * time.Second, Interval: 10 * time.Second}

// AllParams returns the kind's own parameters and those that every kind has.
func (k Kind) AllParams() []param.Spec { return slices.Concat(k.Params, commonParams) }

// TimingOf returns the timing that values ask for, with the kind's defaults.
func (k Kind) TimingOf(values param.Values) Timing {
	return Timing{
		Start:    values.Duration("start_timeout"),
		Stop:     values.Duration("stop_timeout"),
		Probe:    values.Duration("monitor_timeout"),
		Interval: values.Duration("monitor_interval"),
	}.or(k.Timing).or(defaultTiming)
}

// or fills in from other what t leaves unset.
func (t Timing) or(other Timing) Timing {
	return Timing{
		Start:    cmp.Or(max(t.Start, 0), other.Start),
		Stop:     cmp.Or(max(t.Stop, 0), other.Stop),
		Probe:    cmp.Or(max(t.Probe, 0), other.Probe),
		Interval: cmp.Or(max(t.Interval, 0), other.Interval),
	}
}
