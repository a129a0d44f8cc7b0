package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/catalog"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/report"
)

// level is how bad a finding is.
type level string

const (
	fine    level = "ok"
	warning level = "warning"
	problem level = "problem"
)

// finding is one result of doctor.
type finding struct {
	Level  level  `json:"level"`
	Check  string `json:"check"`
	Text   string `json:"text"`
	Remedy string `json:"remedy,omitempty"`
}

// exam collects findings.
type exam struct {
	findings []finding
	current  string
}

// check runs one check, and records passed if it finds nothing.
func (e *exam) check(name, passed string, run func()) {
	before := len(e.findings)
	e.current = name
	if run(); len(e.findings) == before {
		e.note(fine, "", "%s", passed)
	}
}

func (e *exam) note(l level, remedy, format string, args ...any) {
	e.findings = append(e.findings, finding{l, e.current, report.Text(fmt.Sprintf(format, args...)), report.Text(remedy)})
}

// patient is where doctor looks when the daemon does not say.
type patient struct{ configFile, stateDir, node string }

func (a *app) doctor() *cobra.Command {
	var p patient
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Look for what would break the cluster later",
		Long: `Checks this node's links, every fence device from every node, the permissions of
keys and secrets, programs and units that services need, disk latency and pauses
against the tolerance, the number of voters, and whether the file differs from
the configuration in force. Each finding has its remedy. It switches no power.

Run it on every node, since each sees its own links and files. Without a daemon
it still checks the files and the disk. Warnings alone leave the exit code 0.`,
		Example: "  picket doctor",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			v, err := a.client().View(cmd.Context())
			if errors.Is(err, api.ErrNotRoot) {
				return err
			}
			findings := examine(cmd.Context(), p, v, err)
			if err := show(a, findings, a.printFindings); err != nil {
				return err
			}
			if problems := slices.DeleteFunc(findings, func(f finding) bool { return f.Level != problem }); len(problems) > 0 {
				return fmt.Errorf("found %s", count(len(problems), "problem", "problems"))
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&p.configFile, "config", "", "the configuration file (default the daemon's, or "+defaultConfig+")")
	cmd.Flags().StringVar(&p.stateDir, "state-dir", defaultStateDir, "the state directory, if the daemon does not answer")
	cmd.Flags().StringVar(&p.node, "node", "", "this node's name, if the daemon does not answer (default the host name)")
	return a.withJSON(cmd)
}

func (a *app) printFindings(findings []finding) {
	for _, f := range findings {
		a.say("%-8s %-8s %s", either(f.Level == problem, "PROBLEM", string(f.Level)), f.Check, f.Text)
		if f.Remedy != "" {
			a.say("%18s-> %s", "", f.Remedy)
		}
	}
}

// examine makes all checks. The view is nil if the daemon gave viewErr instead.
func examine(ctx context.Context, p patient, v *api.View, viewErr error) []finding {
	e := &exam{}
	if v == nil {
		v = &api.View{}
	}
	e.check("daemon", "picketd answers, and has a majority and a lease", func() { e.daemon(v, viewErr) })
	path := cmp.Or(p.configFile, v.ConfigFile, defaultConfig)
	c, err := config.Load(path, catalog.Catalog{})
	e.check("file", path+either(v.Model != nil, " is the configuration in force", " is valid"), func() { e.file(path, c, err, v) })
	if v.Model != nil {
		c = v.Model.Config
	}
	if c == nil {
		return e.findings
	}
	node := cmp.Or(v.Node, p.node, catalog.ThisNode(c))
	e.check("secrets", "other users cannot read the key or the secrets", func() { e.secrets(c) })
	e.check("host", "this host has what its services and fence devices need, and starts none of them at boot", func() {
		if v.Node == "" && p.node != "" && c.Node(p.node) == nil {
			e.note(problem, "give --node this node's name", "%s has no [node.%s]", path, p.node)
			return
		}
		for _, found := range catalog.CheckHost(ctx, c, node) {
			e.note(problem, found.Remedy, "%s: %s", found.Key, found.Cause)
		}
	})
	e.check("voters", "the number of voters is odd", func() {
		if n := len(c.Nodes) + len(c.Witness); n%2 == 0 {
			e.note(warning, "add or remove a witness", "%d voters survive no more failures than %d, and can split in halves", n, n-1)
		}
	})
	if viewErr != nil {
		took, err := syncTime(p.stateDir)
		if err != nil {
			e.check("timing", "", func() {
				e.note(warning, "start picketd once, or name --state-dir", "the disk was not measured: %v", err)
			})
			return e.findings
		}
		v.LongestSync = took
	}
	e.timing(v, c.Cluster.Tolerance)
	if v.Model != nil {
		e.cluster(v)
	}
	return e.findings
}

func (e *exam) daemon(v *api.View, viewErr error) {
	if viewErr != nil {
		e.note(problem, "start picketd, and read its log if it fails: journalctl -u picketd", "%v", viewErr)
		return
	}
	if doubt := v.Doubt(); doubt != "" {
		e.note(problem, v.DoubtRemedy(), "%s", doubt)
	}
	for _, trouble := range v.Troubles {
		e.note(problem, "the daemon's log has more: journalctl -u picketd", "%s", trouble)
	}
}

func (e *exam) file(path string, c *config.Config, err error, v *api.View) {
	var problems config.Problems
	switch {
	case errors.As(err, &problems):
		for _, p := range problems {
			e.note(problem, p.Remedy, "%s", p.Fault())
		}
	case err != nil:
		e.note(problem, "copy it from another node, or name it with --config", "%v", err)
	case v.Model != nil:
		if diff := config.Diff(v.Model.Config, c); len(diff) > 0 {
			e.note(warning, fmt.Sprintf("if the file is out of date, run `picket config show > %s`; if it has new edits, `picket apply %[1]s`", path),
				"%s differs from the configuration in force: %s%s", path, diff[0], either(len(diff) > 1, fmt.Sprintf(" (and %d more)", len(diff)-1), ""))
		}
	}
}

func (e *exam) secrets(c *config.Config) {
	if _, err := config.LoadKeys(c.Cluster.KeyFile); err != nil {
		e.note(problem, "every node needs the same key file, with mode 600", "%v", err)
	}
	for _, path := range catalog.SecretFiles(c) {
		if config.Exposed(path) {
			e.note(problem, "chmod 600 "+path, "every user of this host can read or change %s", path)
		}
		// A file that cannot be read is the host check's to report.
		if secret, err := param.ReadSecret(path); err == nil && secret != strings.TrimSpace(secret) {
			e.note(warning, "remove it, unless it is part of the secret", "the secret in %s begins or ends with a space", path)
		}
	}
}

func (e *exam) timing(v *api.View, tolerance time.Duration) {
	judge := func(took time.Duration, what, remedy string) {
		text := fmt.Sprintf("%s %v, against a tolerance of %v", what, took.Round(100*time.Microsecond), tolerance)
		e.check("timing", text, func() {
			if took > tolerance/2 {
				e.note(either(took > tolerance, problem, warning), remedy+", or raise the tolerance", "%s", text)
			}
		})
	}
	judge(v.LongestSync, "the slowest write to the state directory took", "every failover waits for such writes: move the directory to a quieter disk")
	if !v.Started.IsZero() {
		judge(v.LongestPause, "the daemon's longest pause was", "a longer pause gets the node fenced: look for swapping, snapshots and an overloaded hypervisor")
	}
}

// syncTime returns the longest of a few durable writes in the directory.
func syncTime(dir string) (longest time.Duration, err error) {
	file, err := os.CreateTemp(dir, ".doctor-*")
	if err != nil {
		return 0, err
	}
	for range 5 {
		started := time.Now()
		_, writeErr := file.Write(make([]byte, 4096))
		err, longest = errors.Join(err, writeErr, file.Sync()), max(longest, time.Since(started))
	}
	return longest, errors.Join(err, file.Close(), os.Remove(file.Name()))
}
