package api_test

import (
	"encoding/json"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/api/apitest"
	"github.com/picket-ha/picket/quorum/ledger"
)

func FuzzRequestIsOneOrderOrRefused(f *testing.F) {
	drain := ledger.Drain{Node: "a", On: true}
	for _, ops := range [][]ledger.Op{{drain}, {drain, drain}, {ledger.Confirm{Target: "a"}}, {ledger.Move{Services: []string{"web"}, Node: "b"}}, nil} {
		f.Add(ledger.Command{Order: 1, Ops: ops}.Encode())
		f.Add(ledger.Command{Ops: ops}.Encode())
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		op, seen, err := api.ReadOrder(body)
		if err != nil {
			return
		}
		sent, err := ledger.DecodeCommand(body)
		if err != nil || sent.Order <= seen || sent.Order-seen != 1 || !reflect.DeepEqual(sent.Ops, []ledger.Op{op}) {
			t.Errorf("%+v (%v) is read as %+v, after order %d", sent, err, op, seen)
		}
	})
}

// Every user reads the summary, which is cut from lines that quote values.
func FuzzNewConfigurationIsSummedUpWithoutItsValues(f *testing.F) {
	c := apitest.New(f, []string{"a", "b"}, apitest.Process("web", ""))
	old := c.View().Model.Config.Text
	f.Add("/bin/true", "/bin/x: (y), z")
	f.Add("200ms", "1s")
	f.Add("service.web", `service."a.b"`)
	f.Add("[node.b]", "[[node.a.fence]]\nagent = 'fence_x'\n'p: (q' = 'r'\n[[alert]]\nurl = 'https://example.com'\n[node.b]")
	f.Add("[node.b]", "# a comment\n[node.b]")
	const change = `((adds|removes|changes) (node|witness|service|alert) [\w.-]+|changes the cluster's settings)`
	onlyNames := regexp.MustCompile(`^(changes no setting|` + change + `((, | and )` + change + `)*( and \d+ more)?)$`)
	f.Fuzz(func(t *testing.T, from, to string) {
		text := strings.ReplaceAll(old, from, to)
		body, err := json.Marshal(api.Configuration{Text: []byte(text), Revision: 1})
		must(t, err)
		order, _, err := api.ReadConfiguration(c, body)
		if err != nil {
			return
		}
		op := order.(ledger.Configure)
		if next, err := op.Sealed.Open(); err != nil || next.Document != text || !onlyNames.MatchString(op.Summary) {
			t.Errorf("%v: %q for:\n%s", err, op.Summary, next.Document)
		}
	})
}
