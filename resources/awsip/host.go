package awsip

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/picket-ha/picket/internal/awsclient"
	"github.com/picket-ha/picket/internal/param"
)

func newClient(ctx context.Context, v param.Values) (*awsclient.Client, error) {
	v, err := param.WithSecrets(params, v)
	if err != nil {
		return nil, obstacle{err}
	}
	return awsclient.New(ctx, v)
}

// isFinal reports whether trying again is pointless until the operator acts.
func isFinal(err error) bool {
	_, shown := errors.AsType[obstacle](err)
	code := awsclient.Code(err)
	return shown || errors.Is(err, errNoLease) || strings.HasPrefix(code, "Invalid") ||
		slices.Contains([]string{"AuthFailure", "UnauthorizedOperation", "SignatureDoesNotMatch", "PrivateIpAddressLimitExceeded"}, code)
}

// checkHost reports only what AWS says is wrong, so that an outage of the API
// keeps no node from joining.
func checkHost(ctx context.Context, v param.Values) []param.Problem {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if err := survey(ctx, v); isFinal(err) {
		return []param.Problem{{Key: "address", Cause: err.Error(), Remedy: "correct the resource, the VPC or the instance's permissions"}}
	}
	return nil
}

func survey(ctx context.Context, v param.Values) error {
	api, err := newClient(ctx, v)
	if err != nil {
		return err
	}
	interfaces := slices.Sorted(maps.Values(v.Table("interfaces")))
	if len(interfaces) == 0 {
		own, err := api.OwnInterface(ctx)
		if err != nil {
			return err
		}
		interfaces = []string{own}
	}
	for _, eni := range interfaces {
		if v.String("mode") == modeRoute {
			if err := checkRoutable(ctx, api, eni); err != nil {
				return err
			}
		}
		for _, p := range pointers(v) {
			if _, _, err := p.read(ctx, api, eni); err != nil {
				return err
			}
		}
	}
	return nil
}
