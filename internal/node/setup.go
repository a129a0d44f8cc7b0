package node

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/picket-ha/picket/internal/catalog"
	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum"
	"github.com/picket-ha/picket/quorum/ledger"
	"github.com/picket-ha/picket/quorum/store"
)

// Options are picketd's flags.
type Options struct {
	ConfigFile, Node, StateDir, Socket string
}

// setup is what the daemon reads before it changes anything.
type setup struct {
	name   string
	config *config.Config // the file's, or the ledger's if the file cannot be used
	keys   keyring
}

func readSetup(o Options, log *slog.Logger) (setup, error) {
	file, fileErr := config.Load(o.ConfigFile, catalog.Catalog{})
	saved, err := store.Read(o.StateDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return setup{}, errors.Join(fileErr, err)
	}
	var inForce *ledger.State
	if saved.Snapshot != nil {
		if inForce, err = quorum.Inspect(saved); err != nil {
			return setup{}, err
		}
	}
	s := setup{name: o.Node, config: file}
	if fileErr != nil {
		if inForce == nil {
			return setup{}, fileErr
		}
		// A slip of the editor must not turn a restart into a failover.
		log.Error("the configuration file cannot be used; going on with the ledger's copy, which rules anyway", "error", fileErr)
		if s.config, err = parse(inForce.Config); err != nil {
			return setup{}, err
		}
	}
	if s.keys, err = config.LoadKeys(s.config.Cluster.KeyFile); err != nil {
		return setup{}, err
	}
	if s.name == "" {
		s.name = saved.Name
	}
	if inForce == nil {
		s.name, err = findSelf(s.config, s.name)
	}
	return s, err
}

func parse(c ledger.Config) (*config.Config, error) {
	return config.Parse(fmt.Sprintf("revision %d of the cluster's configuration", c.Revision), []byte(c.Document), catalog.Catalog{})
}

// findSelf returns the node that was named, or else the one that this host is.
func findSelf(c *config.Config, name string) (string, error) {
	if self := cmp.Or(name, catalog.ThisNode(c)); c.Node(self) != nil {
		return self, nil
	}
	var all []string
	for _, n := range c.Nodes {
		all = append(all, n.Name)
	}
	if name != "" {
		return "", fmt.Errorf("the configuration has no node %q; give --node one of %s (a witness runs picket-witness instead)", name, strings.Join(all, ", "))
	}
	host, _ := os.Hostname()
	return "", fmt.Errorf("neither this host's name, %q, nor its addresses tell which node it is; give --node one of %s", host, strings.Join(all, ", "))
}

// keyring is the keys in the node's key file.
type keyring []config.Key

func (r keyring) find(id string) (config.Key, bool) {
	i := slices.IndexFunc(r, func(k config.Key) bool { return k.Transport().ID() == id })
	if i < 0 {
		return config.Key{}, false
	}
	return r[i], true
}

// verify checks that the configuration was signed with one of the keys, and so
// by a node: a witness has none of them.
func (r keyring) verify(c ledger.Config) error {
	if k, ok := r.find(c.KeyID); ok && bytes.Equal(k.Signer().Public().(ed25519.PublicKey), c.Signer) {
		return nil
	}
	return fmt.Errorf("the cluster's configuration is signed with key %s, which this node lacks; copy the key file from another node", c.KeyID)
}

// load returns the model of an authentic configuration.
func (r keyring) load(c ledger.Config) (*plan.Model, error) {
	if err := r.verify(c); err != nil {
		return nil, err
	}
	parsed, err := parse(c)
	if err != nil {
		return nil, err
	}
	return plan.NewModel(parsed), nil
}
