// Package redfishtest is a fake Redfish service for one host.
package redfishtest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
)

// The paths of the one system and of its reset action.
const (
	SystemPath = "/redfish/v1/Systems/1"
	ResetPath  = SystemPath + "/Actions/ComputerSystem.Reset"
)

// BMC is the service. Its callbacks may be called concurrently.
type BMC struct {
	Username, Password string
	UUID               string // may be empty
	Read               func() agents.Power
	Set                func(agents.Power)
	Fault              func() agenttest.Fault // may be nil
}

// Server serves a BMC over HTTPS, with a self-signed certificate.
type Server struct{ *httptest.Server }

// Serve serves a BMC, or a handler around one, on l until Close.
func Serve(l net.Listener, bmc http.Handler) Server {
	s := &httptest.Server{Listener: l, Config: &http.Server{Handler: bmc, ErrorLog: log.New(io.Discard, "", 0)}}
	s.StartTLS()
	return Server{s}
}

// Fingerprint is the value for the agent's fingerprint parameter.
func (s Server) Fingerprint() string { return fmt.Sprintf("%X", sha256.Sum256(s.Certificate().Raw)) }

// Close drops every connection and stops listening.
func (s Server) Close() {
	s.CloseClientConnections()
	s.Server.Close()
}

type object = map[string]any

func link(path string) object { return object{"@odata.id": path} }

func (b *BMC) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // the server notices a hang-up only after this
	fault := agenttest.Healthy
	if b.Fault != nil {
		fault = b.Fault()
	}
	user, password, _ := r.BasicAuth()
	switch request := r.Method + " " + strings.TrimSuffix(r.URL.Path, "/"); {
	case fault == agenttest.Silent:
		<-r.Context().Done()
	case fault == agenttest.Garbage:
		_, _ = io.WriteString(w, `{"PowerState":"Off",<html>`)
	case request == "GET /redfish/v1":
		reply(w, object{"@odata.id": "/redfish/v1", "Systems": link("/redfish/v1/Systems")})
	case fault == agenttest.Rejecting || user != b.Username || password != b.Password:
		Refuse(w, http.StatusUnauthorized, "NoValidSession")
	case request == "GET /redfish/v1/Systems":
		reply(w, object{"Members": []object{link(SystemPath)}, "Members@odata.count": 1})
	case request == "GET "+SystemPath:
		b.describe(w)
	case request == "POST "+ResetPath:
		b.reset(w, body)
	default:
		Refuse(w, http.StatusNotFound, "ResourceMissingAtURI")
	}
}

func (b *BMC) describe(w http.ResponseWriter) {
	states := map[agents.Power]any{agents.On: "On", agents.Off: "Off", agents.Changing: "PoweringOff"}
	reply(w, object{
		"@odata.id": SystemPath, "UUID": b.UUID, "PowerState": states[b.Read()],
		"Actions": object{"#ComputerSystem.Reset": object{
			"target": ResetPath, "ResetType@Redfish.AllowableValues": []string{"On", "ForceOff"}}},
	})
}

func (b *BMC) reset(w http.ResponseWriter, body []byte) {
	var request struct{ ResetType string }
	err := json.Unmarshal(body, &request)
	to, known := map[string]agents.Power{"On": agents.On, "ForceOff": agents.Off}[request.ResetType]
	if err != nil || !known {
		Refuse(w, http.StatusBadRequest, "ActionParameterNotSupported")
		return
	}
	b.Set(to)
	w.WriteHeader(http.StatusNoContent)
}

// Refuse answers with a Redfish error that has the given message id.
func Refuse(w http.ResponseWriter, status int, id string) {
	w.WriteHeader(status)
	reply(w, object{"error": object{"code": "Base.1.8.GeneralError", "message": "See ExtendedInfo.",
		"@Message.ExtendedInfo": []object{{"MessageId": "Base.1.8." + id}}}})
}

func reply(w http.ResponseWriter, body object) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}
