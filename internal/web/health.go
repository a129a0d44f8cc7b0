package web

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/quorum/token"
)

// health answers load balancers from the live lease, never from a snapshot.
type health struct {
	backend api.Backend
	node    string
	turn    turn
}

type healthAnswer struct {
	Service string       `json:"service"`
	Node    string       `json:"node"`
	Active  bool         `json:"active"`
	Standby bool         `json:"standby"`
	Token   ledger.Token `json:"token,omitempty"`
}

func (h health) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, role := r.PathValue("service"), r.PathValue("role")
	if role != "active" && role != "standby" {
		http.Error(w, "ask for /health/SERVICE/active or /health/SERVICE/standby", http.StatusNotFound)
		return
	}
	// A node that serves says so without waiting for a view.
	serving := servingOn(h.backend, h.node, name)
	if !serving.Active && !serving.Standby && h.unknown(r, name) {
		http.Error(w, "there is no such service; /status lists them", http.StatusNotFound)
		return
	}

	answer := healthAnswer{Service: name, Node: h.node, Active: serving.Active, Standby: serving.Standby}
	code := http.StatusServiceUnavailable
	if role == "active" && serving.Active || role == "standby" && serving.Standby {
		code, answer.Token = http.StatusOK, serving.Token
	}
	if answer.Token != 0 {
		w.Header().Set(token.Header, strconv.FormatUint(uint64(answer.Token), 10))
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(answer) // the client may have gone
}

// servingOn asks about the service, or about the node's instance of it.
func servingOn(b api.Backend, node, service string) api.Serving {
	if s := b.Serving(service); s.Active || s.Standby {
		return s
	}
	return b.Serving(service + "@" + node)
}

// unknown reports whether the service is certainly not configured.
func (h health) unknown(r *http.Request, service string) bool {
	hangUpOn(h.turn.take(r.Context()))
	defer h.turn.release()
	model := h.backend.View().Model
	return model != nil && len(model.Units(service)) == 0
}
