package redfish

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stmcginnis/gofish"

	"github.com/picket-ha/picket/agents"
)

// cannedReply answers every request, with no network.
type cannedReply struct {
	status int
	body   string
}

func (c *cannedReply) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: c.status, Body: io.NopCloser(strings.NewReader(c.body))}, nil
}

func FuzzOnlyAWholeSuccessfulReplyReadsAsOff(f *testing.F) {
	f.Add(uint16(200), `{"PowerState":"Off","Actions":{"#ComputerSystem.Reset":{"target":"/r"}}}`)
	f.Add(uint16(200), `{"PowerState":"On","UUID":null}`)
	f.Add(uint16(200), `{"PowerState":"Off"`)
	f.Add(uint16(500), `{"PowerState":"Off","error":{"@Message.ExtendedInfo":[{"Message":"busy"}]}}`)
	f.Fuzz(func(t *testing.T, status uint16, body string) {
		reply := &cannedReply{http.StatusOK, "{}"}
		client, err := gofish.Connect(gofish.ClientConfig{Endpoint: "https://bmc.invalid", HTTPClient: &http.Client{Transport: reply}})
		if err != nil {
			t.Fatal(err)
		}
		*reply = cannedReply{int(status), body}
		d := device{client: client, transport: new(transport), path: "/system"}
		reading, _ := d.Read(t.Context())
		// JSON can also spell the word with escapes.
		saysOff := strings.Contains(body, `"Off"`) || strings.Contains(body, `\u`)
		if reading.Power == agents.Off && (status/100 != 2 || !json.Valid([]byte(body)) || !saysOff) {
			t.Errorf("HTTP %d %q reads as off", status, body)
		}
	})
}
