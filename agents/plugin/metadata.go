package plugin

import (
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/picket-ha/picket/internal/param"
)

// metadata is what a plug-in says of itself.
type metadata struct {
	XMLName    xml.Name    `xml:"resource-agent"`
	Parameters []parameter `xml:"parameters>parameter"`
	Actions    []struct {
		Name     string `xml:"name,attr"`
		OnTarget string `xml:"on_target,attr"`
	} `xml:"actions>action"`
}

type parameter struct {
	Name       string `xml:"name,attr"`
	Required   string `xml:"required,attr"`
	Deprecated string `xml:"deprecated,attr"`
	Obsoletes  string `xml:"obsoletes,attr"`
	Content    struct {
		Type    string `xml:"type,attr"`
		Default string `xml:"default,attr"`
		Options []struct {
			Value string `xml:"value,attr"`
		} `xml:"option"`
	} `xml:"content"`
}

// parseMetadata also refuses a plug-in that cannot prove a power-off.
func parseMetadata(text []byte) (metadata, error) {
	var m metadata
	if err := xml.Unmarshal(text, &m); err != nil {
		return m, fmt.Errorf("its metadata is not a <resource-agent> document: %w", err)
	}
	offered := map[string]bool{}
	for _, action := range m.Actions {
		if action.OnTarget == "1" {
			return m, errors.New("it cuts a node off from storage or the network, and leaves it running")
		}
		offered[action.Name] = true
	}
	for _, needed := range []string{"off", "status"} {
		if !offered[needed] {
			return m, fmt.Errorf("it has no %s action, so it cannot confirm a power-off", needed)
		}
	}
	return m, nil
}

func (m metadata) find(key string) (parameter, bool) {
	i := slices.IndexFunc(m.Parameters, func(p parameter) bool { return canonical(p.Name) == key })
	if i < 0 {
		return parameter{}, false
	}
	return m.Parameters[i], true
}

// setting is one line of a plug-in's input.
type setting struct {
	key      string // in the configuration
	name     string // as the plug-in spells it
	value    string
	fromFile bool // value is the path of a file that holds a secret
}

// settings matches a table to the plug-in's parameters. NAME_file stands for
// NAME, unless it is a parameter itself.
func (m metadata) settings(v param.Values) (settings []setting, problems []param.Problem) {
	given := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(v)) {
		p, declared := m.find(key)
		fromFile := false
		if name, isFile := strings.CutSuffix(key, param.FileSuffix); isFile && !declared {
			p, declared = m.find(name)
			fromFile = true
		}
		if !declared {
			problems = append(problems, param.Unknown(m.specs(), key))
			continue
		}
		if wanted := p.expects(v.String(key)); wanted != "" && !fromFile {
			problems = append(problems, param.Problem{Key: key, Cause: fmt.Sprintf("the plug-in does not take %q", v.String(key)), Remedy: "give " + wanted})
		}
		given[canonical(p.Name)] = true
		settings = append(settings, setting{key, p.Name, v.String(key), fromFile})
	}
	for _, p := range m.Parameters {
		needed := p.Required == "1" && p.Deprecated != "1" && p.Content.Default == "" && p.Name != "action"
		if needed && !given[canonical(p.Name)] && !given[canonical(p.Obsoletes)] {
			key := canonical(p.Name)
			if secretKey.MatchString(key) {
				key += param.FileSuffix
			}
			problems = append(problems, param.Problem{Key: key, Cause: "the plug-in requires it", Remedy: "add it"})
		}
	}
	return settings, problems
}

// specs serves suggestions for a misspelt key.
func (m metadata) specs() (specs []param.Spec) {
	for _, p := range m.Parameters {
		if name := canonical(p.Name); p.Deprecated != "1" && reserved[name] == "" {
			specs = append(specs, param.Spec{Name: name, Secret: secretKey.MatchString(name)})
		}
	}
	return specs
}

// expects describes the parameter's values, or is empty if value is one of them.
func (p parameter) expects(value string) string {
	var choices []string
	switch p.Content.Type {
	case "integer", "second":
		if _, err := strconv.Atoi(value); err != nil {
			return "a whole number, without a unit"
		}
	case "boolean":
		choices = []string{"true", "false", "1", "0", "yes", "no", "on", "off"}
	case "select":
		for _, option := range p.Content.Options {
			choices = append(choices, option.Value)
		}
	}
	if len(choices) == 0 || slices.ContainsFunc(choices, func(choice string) bool { return strings.EqualFold(choice, value) }) {
		return ""
	}
	return "one of " + strings.Join(choices, ", ")
}
