package services

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/picket-ha/picket/internal/lab/cluster"
)

// agentDir must be among the cluster's disks for installJournal.
const agentDir = "/usr/lib/ocf/resource.d/lab"

// journalAgent writes down its starts and stops. Its stop first runs /run/mishap,
// if there is one.
const journalAgent = `#!/bin/sh
service=${PICKET_SERVICE%@"$PICKET_NODE"}
state=/run/$service.up
case $1 in
meta-data) echo '<resource-agent name="Journal"/>'; exit ;;
monitor) [ -e $state ] && exit; exit 7 ;;
start) : >$state ;;
stop) [ -e /run/mishap ] && . /run/mishap; rm -f $state ;;
esac
echo "$1 $service $(date +%s%N)" >>` + agentDir + `/journal
`

func (r *rig) installJournal() {
	r.Helper()
	r.Must(r.WriteFile(agentDir+"/Journal", journalAgent, 0o755))
	r.Must(r.WriteFile(agentDir+"/journal", "", 0o644))
}

// journalService returns the TOML of a service, which more keys for its resource may follow.
func journalService(name, settings string) string {
	return fmt.Sprintf("[service.%[1]s]\n%[2]s\n[[service.%[1]s.resource]]\nkind = \"ocf\"\nagent = \"ocf:lab:Journal\"\n", name, settings)
}

// journaled returns when the action was first done for the service on n.
func (r *rig) journaled(n *cluster.Node, action, service string) time.Time {
	r.Helper()
	text, err := os.ReadFile(n.Path(agentDir + "/journal"))
	r.Must(err)
	for line := range strings.Lines(string(text)) {
		var nanoseconds int64
		if _, err := fmt.Sscanf(line, action+" "+service+" %d", &nanoseconds); err == nil {
			return time.Unix(0, nanoseconds)
		}
	}
	r.Fatalf("no %s of %s on %s:\n%s", action, service, n.Name, text)
	return time.Time{}
}
