package web

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/quorum/ledger"
)

const tokenHeader = "Picket-Token"

// health answers load balancers from the live lease, never from a snapshot.
type health struct{ backend api.Backend }

type healthAnswer struct {
	Service string       `json:"service"`
	Node    string       `json:"node"`
	Active  bool         `json:"active"`
	Standby bool         `json:"standby"`
	Token   ledger.Token `json:"token,omitempty"`
}

func (h health) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	view, name, role := h.backend.View(), r.PathValue("service"), r.PathValue("role")
	if role != "active" && role != "standby" {
		http.Error(w, "ask for /health/SERVICE/active or /health/SERVICE/standby", http.StatusNotFound)
		return
	}
	var serving api.Serving
	if unit := localUnit(view, name); unit != "" {
		serving = h.backend.Serving(unit)
	} else if view.Model != nil && len(view.Model.Units(name)) == 0 {
		http.Error(w, "there is no such service; /status lists them", http.StatusNotFound)
		return
	}

	answer := healthAnswer{Service: name, Node: view.Node, Active: serving.Active, Standby: serving.Standby}
	code := http.StatusServiceUnavailable
	if role == "active" && serving.Active || role == "standby" && serving.Standby {
		code, answer.Token = http.StatusOK, serving.Token
	}
	if answer.Token != 0 {
		w.Header().Set(tokenHeader, strconv.FormatUint(uint64(answer.Token), 10))
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(answer) // the client may have gone
}

// localUnit returns the ledger's name for the service on this node, or "".
func localUnit(v *api.View, service string) string {
	if v.State == nil {
		return ""
	}
	found := ""
	// Both exist while a service changes its shape, and then the new one counts.
	for _, name := range []string{service, service + "@" + v.Node} {
		if s := v.State.Service(name); s != nil && (found == "" || !s.Retired) {
			found = name
		}
	}
	return found
}
