package main

import (
	"encoding/xml"
	"fmt"
	"strings"
)

// metadata is the part of a fence agent's own account that its page repeats.
type metadata struct {
	Name       string `xml:"name,attr"`
	Short      string `xml:"shortdesc,attr"`
	Long       string `xml:"longdesc"`
	Parameters []struct {
		Name       string `xml:"name,attr"`
		Required   bool   `xml:"required,attr"`
		Deprecated bool   `xml:"deprecated,attr"`
		Help       string `xml:"shortdesc"`
		Getopt     struct {
			Flags string `xml:"mixed,attr"`
		} `xml:"getopt"`
		Content struct {
			Default string `xml:"default,attr"`
			Options []struct {
				Value string `xml:"value,attr"`
			} `xml:"option"`
		} `xml:"content"`
	} `xml:"parameters>parameter"`
}

// describeAgents asks the agent in each directory for its metadata.
func describeAgents(dirs []string) (pages []page, err error) {
	for _, dir := range dirs {
		text, err := goTool("run", "-trimpath", "-ldflags=-s -w", "./"+dir, "--action=metadata")
		if err != nil {
			return nil, err
		}
		var m metadata
		if err := xml.Unmarshal(text, &m); err != nil {
			return nil, fmt.Errorf("read the metadata of %s: %w", dir, err)
		}
		pages = append(pages, m.page())
	}
	return pages, nil
}

func (m metadata) page() page {
	parameters := list{title: "PARAMETERS"}
	for _, p := range m.Parameters {
		if p.Deprecated { // follows the parameter that it is another name for
			parameters.items[len(parameters.items)-1].text += " Also named " + p.Name + "."
			continue
		}
		text := strings.TrimSuffix(p.Help, ".") + "."
		var choices []string
		for _, option := range p.Content.Options {
			choices = append(choices, option.Value)
		}
		if len(choices) > 0 {
			text += " One of: " + strings.Join(choices, ", ") + "."
		}
		if p.Content.Default != "" {
			text += " Default: " + p.Content.Default + "."
		} else if p.Required {
			text += " Required."
		}
		parameters.items = append(parameters.items, item{p.Name + ", " + p.Getopt.Flags, text})
	}
	return page{
		name: m.Name, section: 8, summary: m.Short, synopsis: m.Name + " [flags]",
		description: m.Long + "\n\nWithout flags, it reads NAME=VALUE lines from standard input, as Pacemaker sends them.",
		lists: []list{parameters, {"EXIT STATUS", []item{
			{"0", "The action succeeded. For status, the power is on."},
			{"1", "The action failed."},
			{"2", "For status, the power is off."},
		}}},
		seeAlso: []string{"stonith_admin(8)", "picket(1)"},
	}
}
