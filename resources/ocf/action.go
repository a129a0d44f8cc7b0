package ocf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/proc"
)

// outcome is how one action ended. err describes it, whatever the code.
type outcome struct {
	code exitCode
	err  error
}

func (o outcome) failure() error {
	if o.code == success {
		return nil
	}
	return o.err
}

func (d *driver) recordDir() string { return filepath.Join(d.host.RunDir, "actions") }

// instance is the resource's name to its agent, unique in the cluster.
func (d *driver) instance() string { return d.host.Service + "." + d.host.Resource }

// begin prepares for one of the driver's calls. It ends what an earlier daemon
// left running, and picks up that daemon's record.
func (d *driver) begin(ctx context.Context) error {
	if err := proc.KillRecorded(ctx, d.recordDir()); err != nil {
		return fmt.Errorf("end an earlier action of %s: %w", d.agent, err)
	}
	return d.loadRecord()
}

// run performs an action, by the context's deadline or else by its own timeout.
func (d *driver) run(ctx context.Context, action string, env ...string) outcome {
	if problem := d.agent.unsupported(d.promotable); problem != nil {
		return outcome{notConfigured, *problem}
	}
	if _, err := d.agent.stat(); errors.Is(err, errNotInstalled) {
		return outcome{notInstalled, err}
	}
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, d.timeout(ctx, action))
		defer cancel()
	}
	deadline, _ := ctx.Deadline()
	timeout := time.Until(deadline).Round(100 * time.Millisecond)
	// An agent that shares a directory with others expects it to exist. One that
	// misses it or the tools says so itself, and a full disk must not fail a stop.
	if err := errors.Join(os.MkdirAll(sharedDir(), 0o755), d.installTools()); err != nil {
		d.host.Log.Warn("cannot prepare for the agent", "error", err)
	}
	// Only a start insists on the files; afterwards the last values read serve.
	_ = d.readSecrets()
	result, err := proc.Run(ctx, proc.Cmd{
		Path:      d.agent.path(),
		Args:      []string{action},
		Env:       append(d.environment(ctx, action, timeout), env...),
		RecordDir: d.recordDir(),
		MaxOutput: 64 << 10,
	})
	stderr := redact(string(result.Stderr), d.secrets)
	code, reason := exitCode(result.Code), exitReason(stderr)
	d.host.Log.Debug("agent ran", "action", action, "status", result.Code, "stderr", stderr)
	if reason != "" {
		reason = ": " + reason
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return outcome{noExit, fmt.Errorf("%s %s did not finish in %s (%w)%s", d.agent, action, timeout, err, reason)}
	case err != nil:
		return outcome{noExit, fmt.Errorf("%s %s: %w%s", d.agent, action, err, reason)}
	}
	return outcome{code, fmt.Errorf("%s %s: %s%s", d.agent, action, code, reason)}
}

// redact blanks out secrets, the longest first, since one may contain another.
func redact(text string, secrets map[string]string) string {
	var pairs []string
	for _, secret := range slices.SortedFunc(maps.Values(secrets), func(a, b string) int { return len(b) - len(a) }) {
		pairs = append(pairs, secret, "[secret]")
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// runAside performs an action that must leave time for the ones after it.
func (d *driver) runAside(ctx context.Context, action string, env ...string) outcome {
	limit := d.timeout(ctx, action)
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/3)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return d.run(ctx, action, env...)
}

// timeout is the action's limit as configured, or else as the agent suggests.
func (d *driver) timeout(ctx context.Context, action string) time.Duration {
	return cmp.Or(d.values.Duration(action+"_timeout"), d.describe(ctx).timeout(action))
}

// describe returns the agent's metadata. An agent that gives none still has to
// be probed and stopped, so it gets the defaults until the next start.
func (d *driver) describe(ctx context.Context) metadata {
	if d.described == nil {
		limit := defaultTimeout
		if deadline, ok := ctx.Deadline(); ok {
			limit = time.Until(deadline) / 3
		}
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		m, _ := d.agent.metadata(ctx)
		d.described = &m
	}
	return *d.described
}

func (d *driver) readSecrets() error {
	var failures error
	for name, path := range d.values.Table("secret_files") {
		secret, err := param.ReadSecret(path)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("secret parameter %s: %w", name, err))
			continue
		}
		d.secrets[name] = secret
	}
	return failures
}

func sharedDir() string { return cmp.Or(os.Getenv("HA_RSCTMP"), "/run/resource-agents") }

const meta = "OCF_RESKEY_CRM_meta_"

func (d *driver) environment(ctx context.Context, action string, timeout time.Duration) []string {
	// Without an interval a monitor is a probe, which expects that the resource
	// and what it depends on may be absent.
	var interval time.Duration
	if action == "monitor" && d.running {
		interval = d.describe(ctx).interval()
	}
	env := append(d.agent.environment(),
		"OCF_RESOURCE_INSTANCE="+d.instance(),
		meta+"name="+action,
		meta+"on_node="+d.host.Node,
		meta+"timeout="+strconv.FormatInt(timeout.Milliseconds(), 10),
		meta+"interval="+strconv.FormatInt(interval.Milliseconds(), 10),
		"HA_RSCTMP="+sharedDir(),
		"PATH="+d.toolDir()+":"+proc.DefaultPath,
		"PICKET_ATTRIBUTES_REBOOT="+attributeDir(d.host.RunDir),
		"PICKET_ATTRIBUTES_FOREVER="+attributeDir(d.host.StateDir),
		"PICKET_SERVICE="+d.host.Service,
		"PICKET_NODE="+d.host.Node,
	)
	if d.agent.name != "nfsnotify" { // which looks for sm-notify there
		env = append(env, "HA_SBIN_DIR="+d.toolDir())
	}
	if d.record.Token != 0 {
		env = append(env, "PICKET_TOKEN="+strconv.FormatUint(d.record.Token, 10))
	}
	if d.promotable {
		env = append(env, meta+"promotable=true", meta+"globally_unique=false",
			meta+"clone="+strconv.Itoa(d.cloneNumber(d.host.Node)),
			meta+"clone_max="+strconv.Itoa(len(d.host.Peers())), meta+"clone_node_max=1",
			meta+"master_max=1", meta+"master_node_max=1", meta+"promoted_max=1", meta+"promoted_node_max=1",
			meta+"notify="+strconv.FormatBool(d.describe(ctx).offers("notify")))
	}
	for _, table := range []map[string]string{d.values.Table("params"), d.secrets} {
		for name, value := range table {
			env = append(env, "OCF_RESKEY_"+name+"="+value)
		}
	}
	return env
}
