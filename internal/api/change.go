package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/internal/report"
	"github.com/picket-ha/picket/quorum"
	"github.com/picket-ha/picket/quorum/ledger"
)

// maxBody has room for the largest configuration, in base64.
const maxBody = 2 * config.MaxFileSize

// Configuration asks for a new revision.
type Configuration struct {
	Text     []byte `json:"text"`
	KeyID    string `json:"key_id"`   // empty keeps the key in force
	Revision uint64 `json:"revision"` // the one that it replaces
	Seen     uint64 `json:"seen"`     // State.Orders when it was decided on
}

// change commits the order that read makes of a request's body.
func (s *server) change(read func(body []byte) (op ledger.Order, seen uint64, err error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
		if err != nil {
			refuse(w, http.StatusRequestEntityTooLarge, fmt.Errorf("read the request, of at most %d MiB: %w", maxBody>>20, err))
			return
		}
		op, seen, err := read(body)
		if err != nil {
			refuse(w, http.StatusBadRequest, err)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), orderTime)
		defer cancel()
		err = s.backend.Order(ctx, op, seen)
		s.log.Info("an operator gave an order", "order", strings.TrimPrefix(fmt.Sprintf("%T", op), "ledger."), "uid", callerOf(r).uid, "accepted", err == nil)
		switch {
		case err == nil:
			reply(w, http.StatusOK, struct{}{})
		case errors.Is(err, quorum.ErrUndecided):
			refuse(w, http.StatusGatewayTimeout, ErrUnsure)
		default:
			refuse(w, http.StatusConflict, err)
		}
	}
}

// readOrder takes one order, encoded as a command of the ledger.
func readOrder(body []byte) (ledger.Order, uint64, error) {
	cmd, err := ledger.DecodeCommand(body)
	if err != nil {
		return nil, 0, err
	}
	if len(cmd.Ops) == 1 && cmd.Order != 0 {
		if op, ok := cmd.Ops[0].(ledger.Order); ok {
			return op, cmd.Order - 1, nil
		}
	}
	return nil, 0, errors.New("the request is not one operator's order")
}

func (s *server) readConfiguration(body []byte) (ledger.Order, uint64, error) {
	var request Configuration
	if err := json.Unmarshal(body, &request); err != nil {
		return nil, 0, fmt.Errorf("read the request: %w", err)
	}
	v := s.backend.View()
	if v.State == nil {
		return nil, 0, errors.New(v.Doubt())
	}
	if now := v.State.Config.Revision; now != request.Revision {
		return nil, 0, fmt.Errorf("the configuration changed meanwhile, from revision %d to %d; look at the difference again", request.Revision, now)
	}
	next, err := config.Parse("the configuration", request.Text, s.backend.Catalog())
	if err != nil {
		return nil, 0, err
	}
	if err := MayReplace(v, next); err != nil {
		return nil, 0, err
	}
	op, err := s.backend.Configure(v, plan.NewModel(next), request.KeyID, summary(v, next, request.KeyID))
	return op, request.Seen, err
}

// MayReplace returns why the configuration cannot follow the view's, beyond what
// the ledger itself refuses, or nil.
func MayReplace(v *View, next *config.Config) error {
	if v.Model == nil {
		return fmt.Errorf("%s; apply the file on another node", v.Doubt())
	}
	old := v.Model.Config
	if next.Cluster.Name != old.Cluster.Name {
		return fmt.Errorf("the file is for the cluster %q, and this is %q; a cluster cannot be renamed, so check that it is the right file", next.Cluster.Name, old.Cluster.Name)
	}
	for _, held := range v.State.Services {
		u := v.Model.Unit(held.Name)
		if u == nil || !v.State.Unmanaged(held) {
			continue
		}
		name := u.Service.Name
		// Nothing would stop what runs under the old definition.
		if len(config.Diff(only(old, name), only(next, name))) > 0 {
			command := "picket maintenance off"
			if !v.State.Maintenance {
				command += " " + name
			}
			return fmt.Errorf("the file changes %s, which is in maintenance; run `%s` first", name, command)
		}
	}
	return nil
}

// only returns a configuration with nothing but the named service, if c has it.
func only(c *config.Config, service string) *config.Config {
	if s := c.Service(service); s != nil {
		return &config.Config{Services: []config.Service{*s}}
	}
	return &config.Config{}
}

// summary names the tables that change, and no values: every user reads history.
func summary(v *View, next *config.Config, keyID string) string {
	verbs := map[byte]string{'+': "adds", '-': "removes", '~': "changes"}
	var changes []string
	for _, line := range config.Diff(v.Model.Config, next) {
		title := line[2:]
		if end := strings.IndexAny(title, ":,("); end >= 0 {
			title = strings.TrimSpace(title[:end])
		}
		verb := verbs[line[0]]
		if strings.HasPrefix(line[2:], title+",") {
			verb = verbs['~']
		}
		if title == "cluster" {
			title = "the cluster's settings"
		}
		changes = append(changes, verb+" "+title)
	}
	if keyID != "" && keyID != v.State.Config.KeyID {
		changes = append(changes, "turns to key "+keyID)
	}
	if len(changes) == 0 {
		return "changes no setting"
	}
	return report.List(slices.Compact(changes))
}
