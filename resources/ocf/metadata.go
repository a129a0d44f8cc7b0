package ocf

import (
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/picket-ha/picket/internal/param"
	"github.com/picket-ha/picket/internal/proc"
	"github.com/picket-ha/picket/resources"
)

// defaultTimeout is Pacemaker's, for an action whose agent suggests none.
const defaultTimeout = 20 * time.Second

// metadata is an agent's description of itself. The zero value gives defaults.
type metadata struct {
	XMLName    xml.Name    `xml:"resource-agent"`
	Parameters []parameter `xml:"parameters>parameter"`
	Actions    []action    `xml:"actions>action"`
}

type parameter struct {
	Name        string `xml:"name,attr"`
	Required    string `xml:"required,attr"`
	Description string `xml:"longdesc"`
	Content     struct {
		Type    string `xml:"type,attr"`
		Default string `xml:"default,attr"`
		Options []struct {
			Value string `xml:"value,attr"`
		} `xml:"option"`
	} `xml:"content"`
}

type action struct {
	Name     string `xml:"name,attr"`
	Timeout  string `xml:"timeout,attr"`
	Interval string `xml:"interval,attr"`
}

func parseMetadata(text []byte) (metadata, error) {
	// Agents write XML from shell scripts, with stray ampersands and any
	// encoding. The parts that matter are ASCII.
	decoder := xml.NewDecoder(bytes.NewReader(bytes.ToValidUTF8(text, []byte("?"))))
	decoder.Strict = false
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	var m metadata
	if err := decoder.Decode(&m); err != nil {
		return metadata{}, fmt.Errorf("not the XML of a resource agent: %w", err)
	}
	return m, nil
}

// described is one agent's metadata, as of one version of its file.
type described struct {
	busy     chan struct{}
	file     fs.FileInfo
	metadata metadata
}

var descriptions sync.Map // the agent's path to its *described

// metadata runs the agent once for all the resources that use it, and again when
// its file changes.
func (a agent) metadata(ctx context.Context) (metadata, error) {
	file, err := a.stat()
	if err != nil {
		return metadata{}, err
	}
	entry, _ := descriptions.LoadOrStore(a.path(), &described{busy: make(chan struct{}, 1)})
	known := entry.(*described)
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	select {
	case known.busy <- struct{}{}:
		defer func() { <-known.busy }()
	case <-ctx.Done():
		return metadata{}, fmt.Errorf("%s meta-data: %w", a, ctx.Err())
	}
	if known.file != nil && os.SameFile(known.file, file) && known.file.ModTime().Equal(file.ModTime()) && known.file.Size() == file.Size() {
		return known.metadata, nil
	}
	result, err := proc.Run(ctx, proc.Cmd{Path: a.path(), Args: []string{"meta-data"}, Env: a.environment()})
	if err != nil {
		return metadata{}, fmt.Errorf("%s meta-data: %w", a, err)
	}
	// Some agents print their metadata and then exit with a failure.
	m, err := parseMetadata(result.Stdout)
	if err != nil {
		return metadata{}, fmt.Errorf("%s meta-data: %w", a, cmp.Or(result.Err(), err))
	}
	known.file, known.metadata = file, m
	return m, nil
}

func (m metadata) offers(name string) bool {
	return slices.ContainsFunc(m.Actions, func(a action) bool { return a.Name == name })
}

// timeout is the longest suggested for the action, in any role and at any depth.
func (m metadata) timeout(name string) time.Duration {
	var longest time.Duration
	for _, a := range m.Actions {
		if a.Name == name {
			longest = max(longest, parseDuration(a.Timeout))
		}
	}
	return cmp.Or(longest, defaultTimeout)
}

// interval is the shortest suggested between monitors.
func (m metadata) interval() time.Duration {
	var shortest time.Duration
	for _, a := range m.Actions {
		if d := parseDuration(a.Interval); a.Name == "monitor" && d > 0 {
			shortest = min(cmp.Or(shortest, d), d)
		}
	}
	return cmp.Or(shortest, 10*time.Second)
}

// timing allows for the actions that make up each of the driver's calls.
func (m metadata) timing(promotable bool) resources.Timing {
	t := resources.Timing{Start: m.timeout("start"), Stop: m.timeout("stop"), Probe: m.timeout("monitor"), Interval: m.interval()}
	if promotable {
		t.Start += m.timeout("promote")
		t.Stop += m.timeout("demote")
	}
	return t
}

// parseDuration reads "20", "20s", "2min" and the like, and gives 0 for nonsense.
func parseDuration(text string) time.Duration {
	text = strings.ToLower(strings.TrimSpace(text))
	number := strings.TrimRightFunc(text, unicode.IsLetter)
	unit := map[string]time.Duration{
		"": time.Second, "s": time.Second, "sec": time.Second, "ms": time.Millisecond, "msec": time.Millisecond,
		"m": time.Minute, "min": time.Minute, "h": time.Hour, "hr": time.Hour,
	}[text[len(number):]]
	n, err := strconv.ParseUint(strings.TrimSpace(number), 10, 63)
	if err != nil || unit == 0 || time.Duration(n) > math.MaxInt64/unit {
		return 0
	}
	return time.Duration(n) * unit
}

// validate compares a resource's settings with what the agent declares.
func (m metadata) validate(v param.Values) problems {
	var found problems
	params, secrets := v.Table("params"), v.Table("secret_files")
	// The agents' shell library gives all of them tracing.
	known := []param.Spec{{Name: "trace_ra"}, {Name: "trace_dir"}, {Name: "trace_file"}}
	for _, p := range m.Parameters {
		known = append(known, param.Spec{Name: p.Name})
		value := params[p.Name]
		if value == "" && secrets[p.Name] == "" && p.Content.Default == "" && (p.Required == "1" || p.Required == "true") {
			found.add("params", "the agent requires "+p.Name, "add it")
		}
		// A type that the parameter's own default does not fit is a slip of the agent's.
		if want := p.mismatch(value); want != "" && p.mismatch(p.Content.Default) == "" {
			found.add("params", fmt.Sprintf("%s cannot be %q", p.Name, value), "give "+want)
		}
	}
	for _, key := range []string{"params", "secret_files"} {
		for _, name := range sortedKeys(v.Table(key)) {
			if !slices.ContainsFunc(known, func(s param.Spec) bool { return s.Name == name }) {
				found.add(key, "the agent has no parameter "+name, param.Unknown(known, name).Remedy)
			}
		}
	}
	if v.Bool("promotable") && (!m.offers("promote") || !m.offers("demote")) {
		found.add("promotable", "the agent has no promote and demote actions", "remove the key")
	}
	return found
}

// mismatch says what the parameter takes, if that is not value.
func (p parameter) mismatch(value string) (want string) {
	// Agents document words beyond their declared type, like force_unmount=safe.
	words := strings.FieldsFunc(p.Description, func(r rune) bool { return !unicode.IsLetter(r) })
	if value == "" || p.Content.Type != "select" && slices.Contains(words, value) {
		return ""
	}
	switch p.Content.Type {
	case "integer":
		if _, err := strconv.ParseInt(value, 10, 64); err != nil {
			return "a whole number"
		}
	case "boolean":
		if !slices.Contains([]string{"true", "false", "yes", "no", "on", "off", "1", "0"}, strings.ToLower(value)) {
			return "true or false"
		}
	case "select":
		var options []string
		for _, option := range p.Content.Options {
			options = append(options, option.Value)
		}
		if len(options) > 0 && !slices.Contains(options, value) {
			return "one of " + strings.Join(options, ", ")
		}
	}
	return ""
}
