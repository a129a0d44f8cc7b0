package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"

	"github.com/spf13/cobra"

	"github.com/picket-ha/picket/internal/api"
	"github.com/picket-ha/picket/internal/report"
	"github.com/picket-ha/picket/quorum/ledger"
)

// view returns the daemon's view, with its State and Model.
func (a *app) view(ctx context.Context) (*api.View, error) {
	v, err := a.client().View(ctx)
	if err == nil && v.Model == nil {
		return nil, errors.New(v.Doubt())
	}
	return v, err
}

// ordering makes the body of a command that needs a majority.
func (a *app) ordering(run func(ctx context.Context, v *api.View, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		v, err := a.view(cmd.Context())
		if err != nil {
			return err
		}
		if !v.Quorate {
			return fmt.Errorf("%s\nNothing can be changed without one. Try another node, or see `picket doctor`", v.Doubt())
		}
		return run(cmd.Context(), v, args)
	}
}

// unitsOf returns the ledger's names for services.
func unitsOf(v *api.View, services ...string) ([]string, error) {
	var units []string
	for _, name := range services {
		found := v.Model.Units(name)
		if len(found) == 0 {
			return nil, report.NoSuch("service", name, sortedKeys(report.ServicesOf(v)))
		}
		units = append(units, found...)
	}
	slices.Sort(units)
	return slices.Compact(units), nil
}

// memberOf returns the voter of that name.
func memberOf(v *api.View, name string) (*ledger.Member, error) {
	if m := v.State.Member(name); m != nil {
		return m, nil
	}
	if _, configured := v.State.Config.Member(name); configured {
		return nil, fmt.Errorf("%s has no vote yet; start its daemon, and it gets one", name)
	}
	return nil, report.NoSuch("member", name, sortedKeys(v.Model.Config.Addresses()))
}

// nodeOf is memberOf for a member that may run services.
func nodeOf(v *api.View, name string) (*ledger.Member, error) {
	m, err := memberOf(v, name)
	if err == nil && m.Witness {
		return nil, fmt.Errorf("%s is a witness, which only votes", name)
	}
	return m, err
}

// operator names the person at the keyboard, for history.
func operator() string {
	name := fmt.Sprint("user ", os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	return cmp.Or(os.Getenv("SUDO_USER"), name)
}
