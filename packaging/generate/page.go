package main

import (
	"bytes"
	"fmt"
	"strings"
	"time"
)

// page is a manual page, in plain text.
type page struct {
	name, summary, synopsis string
	section                 int
	description, example    string
	lists                   []list
	seeAlso                 []string
}

// list is a section of terms, each with its explanation.
type list struct {
	title string
	items []item
}

type item struct{ term, text string }

var escapes = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`)

// literal keeps one line from being taken for markup.
func literal(line string) string { return `\&` + escapes.Replace(line) + "\n" }

// prose fills paragraphs, and keeps indented lines as they are.
func prose(text string) string {
	var b strings.Builder
	for line := range strings.SplitSeq(text, "\n") {
		switch {
		case line == "":
			b.WriteString(".sp\n")
		case line[0] == ' ':
			b.WriteString(".nf\n" + literal(line) + ".fi\n")
		default:
			b.WriteString(literal(line))
		}
	}
	return b.String()
}

func (p page) roff(version string, date time.Time) []byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, ".TH %s %d %s \"Picket %s\"\n.ad l\n.nh\n", strings.ToUpper(p.name), p.section, date.Format(time.DateOnly), version)
	section := func(title, body string) {
		if body != "" {
			fmt.Fprintf(&b, ".SH %s\n%s", title, body)
		}
	}
	section("NAME", escapes.Replace(p.name+" - "+p.summary)+"\n")
	section("SYNOPSIS", literal(p.synopsis))
	section("DESCRIPTION", prose(p.description))
	for _, l := range p.lists {
		var body strings.Builder
		for _, i := range l.items {
			body.WriteString(".TP\n.B " + literal(i.term) + prose(i.text))
		}
		section(l.title, body.String())
	}
	if p.example != "" {
		section("EXAMPLES", prose(p.example))
	}
	section("SEE ALSO", literal(strings.Join(p.seeAlso, ", ")))
	return b.Bytes()
}
