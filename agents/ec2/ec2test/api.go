// Package ec2test stands in for the EC2 API: a fake whose instances are
// callbacks, and the moto emulator.
package ec2test

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
)

// The only access key that the fake accepts, with any secret, and a region to use.
const (
	AccessKey = "AKIDPICKETTEST"
	Region    = "eu-west-1"
)

// Environment keeps the AWS SDK from the metadata service and from the user's
// own credentials. Every program under test needs it.
var Environment = []string{
	"AWS_EC2_METADATA_DISABLED=true",
	"AWS_ACCESS_KEY_ID=" + AccessKey,
	"AWS_SECRET_ACCESS_KEY=not-a-secret",
	"AWS_SESSION_TOKEN=",
	"AWS_PROFILE=",
	"AWS_REGION=",
	"AWS_DEFAULT_REGION=",
	"AWS_CONFIG_FILE=" + os.DevNull,
	"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
}

// Isolate applies Environment to this process. Call it from TestMain.
func Isolate() {
	for _, setting := range Environment {
		name, value, _ := strings.Cut(setting, "=")
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
}

// Instance is one machine. Its callbacks may be called concurrently.
type Instance struct {
	Read func() agents.Power // Changing is shown as "stopping"
	Set  func(agents.Power)
}

// API is the fake. It answers the calls that the fence agent makes.
type API struct {
	Instances map[string]Instance    // by id
	Fault     func() agenttest.Fault // may be nil
}

// Server serves an API over HTTP. Its URL is the value for the endpoint parameter.
type Server struct{ *httptest.Server }

// Serve serves an API, or a handler around one, on l until Close.
func Serve(l net.Listener, api http.Handler) Server {
	s := &httptest.Server{Listener: l, Config: &http.Server{Handler: api}}
	s.Start()
	return Server{s}
}

// Close drops every connection and stops listening.
func (s Server) Close() {
	s.CloseClientConnections()
	s.Server.Close()
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	action, id := r.FormValue("Action"), r.FormValue("InstanceId.1")
	fault := agenttest.Healthy
	if a.Fault != nil {
		fault = a.Fault()
	}
	instance, known := a.Instances[id]
	switch {
	case fault == agenttest.Silent:
		<-r.Context().Done()
	case fault == agenttest.Garbage:
		_, _ = io.WriteString(w, "<DescribeInstancesResponse><reservationSet><item><name>stopped</")
	case fault == agenttest.Rejecting || !strings.Contains(r.Header.Get("Authorization"), "Credential="+AccessKey+"/"):
		Refuse(w, http.StatusUnauthorized, "AuthFailure")
	case action == "DescribeInstanceAttribute":
		Reply(w, r, "<disableApiStop><value>false</value></disableApiStop>")
	case action == "DescribeInstances" && id == "":
		Reply(w, r, a.describe(slices.Sorted(maps.Keys(a.Instances))...))
	case !known:
		Refuse(w, http.StatusBadRequest, "InvalidInstanceID.NotFound")
	case r.FormValue("DryRun") == "true":
		Refuse(w, http.StatusPreconditionFailed, "DryRunOperation")
	case action == "DescribeInstances":
		Reply(w, r, a.describe(id))
	case action == "StopInstances":
		Reply(w, r, instance.change(id, agents.Off))
	case action == "StartInstances":
		Reply(w, r, instance.change(id, agents.On))
	default:
		Refuse(w, http.StatusBadRequest, "InvalidAction")
	}
}

var states = map[agents.Power]string{agents.On: "running", agents.Off: "stopped", agents.Changing: "stopping"}

func (a *API) describe(ids ...string) string {
	var reservations strings.Builder
	for _, id := range ids {
		reservations.WriteString(reservation(id, states[a.Instances[id].Read()]))
	}
	return "<reservationSet>" + reservations.String() + "</reservationSet>"
}

// Description is the body of a DescribeInstances answer for one instance.
func Description(id, state string) string {
	return "<reservationSet>" + reservation(id, state) + "</reservationSet>"
}

func reservation(id, state string) string {
	return fmt.Sprintf("<item><instancesSet><item><instanceId>%s</instanceId><instanceState><name>%s</name></instanceState>"+
		"<rootDeviceType>ebs</rootDeviceType></item></instancesSet></item>", id, state)
}

func (i Instance) change(id string, to agents.Power) string {
	previous := i.Read()
	if previous != to {
		i.Set(to)
	}
	return fmt.Sprintf("<instancesSet><item><instanceId>%s</instanceId><previousState><name>%s</name></previousState></item></instancesSet>",
		id, states[previous])
}

// Reply answers a request with the given XML elements.
func Reply(w http.ResponseWriter, r *http.Request, body string) {
	w.Header().Set("Content-Type", "text/xml")
	fmt.Fprintf(w, "<%[1]sResponse>%[2]s</%[1]sResponse>", r.FormValue("Action"), body)
}

// Refuse answers with the API error that has the given code.
func Refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("Content-Type", "text/xml")
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Response><Errors><Error><Code>%[1]s</Code><Message>%[1]s</Message></Error></Errors></Response>", code)
}
