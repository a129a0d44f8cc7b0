package alert

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/picket-ha/picket/quorum/ledger"
)

// Kinds of event that a daemon raises by itself, outside the ledger.
const (
	Blocked    ledger.EventKind = "blocked"     // Service should run and cannot
	NoMajority ledger.EventKind = "no-majority" // Node hears none
)

// Severity says how soon a person should look.
type Severity string

// The severities.
const (
	Critical Severity = "critical" // a service is down or at risk until someone acts
	Warning  Severity = "warning"  // Picket is coping with a fault
	Info     Severity = "info"
)

// kinds lists what is worth an alert. A headline names its subjects NODE and SERVICE.
var kinds = map[ledger.EventKind]struct {
	severity Severity
	headline string
}{
	Blocked:            {Critical, "SERVICE is blocked"},
	NoMajority:         {Critical, "NODE has no majority"},
	ledger.FenceFailed: {Critical, "NODE could not be fenced"},
	ledger.Condemned:   {Warning, "NODE is lost"},
	ledger.Expelled:    {Warning, "NODE is expelled"},
	ledger.Fenced:      {Warning, "NODE is fenced"},
	ledger.LeftOff:     {Warning, "NODE is left off"},
	ledger.Failed:      {Warning, "SERVICE failed on NODE"},
	ledger.DeviceBad:   {Warning, "a fence device of NODE fails its check"},
	ledger.Synced:      {Warning, "SERVICE has lost its last in-sync standby"},
	ledger.Noted:       {Warning, "note on NODE"},
	ledger.DeviceGood:  {Info, "a fence device of NODE works again"},
	ledger.Granted:     {Info, "SERVICE goes to NODE"},
}

// noStandby is how the ledger records an in-sync set of the holder alone.
const noStandby = "no standby is current"

// Worthy reports whether an event is worth an alert.
func Worthy(e ledger.Event) bool {
	if e.Kind == ledger.Synced {
		return e.Text == noStandby
	}
	_, worthy := kinds[e.Kind]
	return worthy
}

// Message is what a hook receives.
type Message struct {
	Cluster  string           `json:"cluster"`
	Kind     ledger.EventKind `json:"kind"`
	Severity Severity         `json:"severity"`
	Time     time.Time        `json:"time"`
	Index    ledger.Index     `json:"index,omitempty"`
	Node     string           `json:"node,omitempty"`
	Service  string           `json:"service,omitempty"`
	Token    ledger.Token     `json:"token,omitempty"`
	Detail   string           `json:"detail"`
	// Text says it all in one sentence, under the name that chat webhooks expect.
	Text string `json:"text"`
}

func newMessage(cluster string, e ledger.Event) Message {
	at := time.Now()
	if e.Time != 0 {
		at = time.Unix(0, e.Time)
	}
	kind := kinds[e.Kind]
	headline := strings.NewReplacer("NODE", e.Node, "SERVICE", e.Service).Replace(kind.headline)
	if headline == "" || e.Node == "" && e.Service == "" {
		headline = string(e.Kind) // as for "and 40 more"
	}
	// A device may answer anything, and an environment cannot hold NUL.
	detail := strings.ToValidUTF8(strings.ReplaceAll(e.Text, "\x00", ""), "\ufffd")
	return Message{
		Cluster: cluster, Kind: e.Kind, Severity: cmp.Or(kind.severity, Info), Time: at.UTC(), Index: e.Index,
		Node: e.Node, Service: e.Service, Token: e.Token,
		Detail: detail, Text: cluster + ": " + headline + ": " + detail,
	}
}

func (m Message) environment() []string {
	token := ""
	if m.Token != 0 {
		token = strconv.FormatUint(uint64(m.Token), 10)
	}
	return []string{
		"PICKET_CLUSTER=" + m.Cluster,
		"PICKET_KIND=" + string(m.Kind),
		"PICKET_SEVERITY=" + string(m.Severity),
		"PICKET_TIME=" + m.Time.Format(time.RFC3339Nano),
		"PICKET_NODE=" + m.Node,
		"PICKET_SERVICE=" + m.Service,
		"PICKET_TOKEN=" + token,
		"PICKET_DETAIL=" + m.Detail,
		"PICKET_TEXT=" + m.Text,
	}
}
