package fencecmd

import (
	"encoding/xml"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/picket-ha/picket/internal/param"
)

// The elements of the ClusterLabs metadata schema, in its order.
type (
	xmlAgent struct {
		XMLName    xml.Name       `xml:"resource-agent"`
		Name       string         `xml:"name,attr"`
		Short      string         `xml:"shortdesc,attr"`
		Long       string         `xml:"longdesc"`
		Vendor     string         `xml:"vendor-url"`
		Parameters []xmlParameter `xml:"parameters>parameter"`
		Actions    []xmlAction    `xml:"actions>action"`
	}
	xmlParameter struct {
		Name       string `xml:"name,attr"`
		Unique     int    `xml:"unique,attr"`
		Required   int    `xml:"required,attr"`
		Deprecated int    `xml:"deprecated,attr,omitempty"`
		Obsoletes  string `xml:"obsoletes,attr,omitempty"`
		Getopt     struct {
			Mixed string `xml:"mixed,attr"`
		} `xml:"getopt"`
		Content struct {
			Type    string      `xml:"type,attr"`
			Default string      `xml:"default,attr,omitempty"`
			Options []xmlOption `xml:"option"`
		} `xml:"content"`
		Short struct {
			Lang string `xml:"lang,attr"`
			Text string `xml:",chardata"`
		} `xml:"shortdesc"`
	}
	xmlOption struct {
		Value string `xml:"value,attr"`
	}
	xmlAction struct {
		Name      string `xml:"name,attr"`
		Automatic string `xml:"automatic,attr,omitempty"`
	}
)

func (p Program) writeMetadata(w io.Writer) error {
	document := xmlAgent{
		Name:   p.name(),
		Short:  p.Agent.Summary,
		Long:   p.Agent.Summary + ". It reports success only after the device has confirmed the power state.",
		Vendor: "https://github.com/picket-ha/picket",
	}
	for _, spec := range p.specs() {
		current := describe(spec)
		// A secret can come from a file instead, and the address from plug.
		if spec.Required && !spec.Secret && (spec.Name != "ip" || p.hasPlugs()) {
			current.Required = 1
		}
		var older []xmlParameter
		for _, alias := range spec.Aliases {
			old := current
			old.Name, old.Deprecated = alias, 1
			older = append(older, old)
		}
		if len(older) > 0 {
			current.Obsoletes = older[0].Name
		}
		document.Parameters = append(append(document.Parameters, current), older...)
	}
	for _, name := range p.actions() {
		action := xmlAction{Name: name}
		if name == "on" {
			action.Automatic = "0" // a node needs no unfencing when it joins
		}
		document.Actions = append(document.Actions, action)
	}
	text, err := xml.MarshalIndent(document, "", "\t")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	return err
}

func describe(spec param.Spec) xmlParameter {
	p := xmlParameter{Name: spec.Name}
	p.Short.Lang, p.Short.Text = "en", spec.Help
	p.Getopt.Mixed = "--" + flagName(spec.Name)
	if spec.Flag != "" {
		p.Getopt.Mixed = "-" + spec.Flag + ", " + p.Getopt.Mixed
	}
	if spec.Type != param.Bool {
		p.Getopt.Mixed += "=[value]"
	}
	p.Content.Type, p.Content.Default = "string", spec.Default
	switch {
	case len(spec.Choices) > 0:
		p.Content.Type = "select"
		for _, choice := range spec.Choices {
			p.Content.Options = append(p.Content.Options, xmlOption{choice})
		}
	case spec.Type == param.Bool:
		p.Content.Type = "boolean"
		p.Content.Default = map[string]string{"true": "1", "false": "0"}[spec.Default]
	case spec.Type == param.Int:
		p.Content.Type = "integer"
	case spec.Type == param.Duration:
		p.Content.Type = "second"
		if d, err := time.ParseDuration(spec.Default); err == nil {
			p.Content.Default = strconv.FormatFloat(d.Seconds(), 'f', -1, 64)
		}
	}
	return p
}
