// Package peers runs the programs that Picket is compared with, as Debian ships
// them, on the hosts that Picket would get: the same BMCs, witness and client.
//
// Each recipe takes a cluster.Cluster that was made with Disks and never started.
// It serves lab.EchoProgram or a database at an address, from the first node.
// The programs switch users, so the lab needs real root.
package peers

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"text/template"

	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/sandbox"
)

// Disks is the value of cluster.Options.Disks that the recipes need.
var Disks = []string{corosyncDir, "/var/lib/corosync", pacemakerDir, "/var/log", keepalivedDir, patroniDir}

// installed maps the path of a program to the Debian package that has it.
type installed map[string]string

func (programs installed) check() error {
	if !sandbox.HasUsers() {
		return errors.New("the peers run as several users: run this as root")
	}
	var missing []error
	for path, debian := range programs {
		if _, err := os.Stat(path); err != nil {
			missing = append(missing, fmt.Errorf("%w: install the Debian package %s", err, debian))
		}
	}
	return errors.Join(missing...)
}

// writeTemplate fills in a template and writes it to one of the host's disks.
func writeTemplate(h *lab.Host, path string, t *template.Template, data any) error {
	var text strings.Builder
	if err := t.Execute(&text, data); err != nil {
		return err
	}
	return h.WriteFile(path, text.String(), 0o644)
}

func parse(text string) *template.Template { return template.Must(template.New("").Parse(text)) }

// enableWithEcho starts a program, and the service that answers wherever the
// address is, now and at every boot.
func enableWithEcho(h *lab.Host, argv ...string) error {
	return errors.Join(h.Enable(lab.Program{Argv: []string{lab.EchoProgram}}), h.Enable(lab.Program{Argv: argv}))
}
