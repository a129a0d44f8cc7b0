package redfish

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish/common"
	"github.com/stmcginnis/gofish/redfish"
)

// system is the part of a ComputerSystem that fencing needs. gofish's own type
// hides the action's links, and fails when any of a hundred other properties
// has an unexpected type.
type system struct {
	PowerState redfish.PowerState
	UUID       string
	ETag       string `json:"@odata.etag"`
	Actions    struct {
		Reset resetAction `json:"#ComputerSystem.Reset"`
	}
}

type resetAction struct {
	Target  string              `json:"target"`
	Allowed []redfish.ResetType `json:"ResetType@Redfish.AllowableValues"`
	Info    string              `json:"@Redfish.ActionInfo"`
}

// get decodes a resource and returns its ETag header.
func (d *device) get(path string, into any) (etag string, err error) {
	resp, err := d.client.Get(path)
	if err != nil {
		return "", d.failure("read "+path, err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil {
		err = json.Unmarshal(body, into)
	}
	if err != nil {
		return "", d.failure("read "+path, err)
	}
	return resp.Header.Get("ETag"), nil
}

func (d *device) readSystem() (system, error) {
	var s system
	etag, err := d.get(d.path, &s)
	if err != nil {
		return system{}, err
	}
	if etag != "" {
		s.ETag = etag
	}
	return s, nil
}

// onlySystem finds the system to fence, and never guesses between several.
func (d *device) onlySystem() (string, error) {
	var root struct{ Systems common.Link }
	if _, err := d.get(common.DefaultServiceRoot, &root); err != nil {
		return "", err
	}
	if root.Systems == "" {
		return "", errors.New("the service root lists no systems; check ip and redfish_uri")
	}
	var systems common.Collection
	if _, err := d.get(root.Systems.String(), &systems); err != nil {
		return "", err
	}
	switch paths := systems.ItemLinks; len(paths) {
	case 0:
		return "", errors.New("the BMC lists no systems")
	case 1:
		return paths[0], nil
	default:
		slices.Sort(paths)
		return "", fmt.Errorf("the BMC has %d systems; set systems_uri to one of %s", len(paths), strings.Join(paths, ", "))
	}
}

// allowedResets returns nothing if the BMC does not say.
func (d *device) allowedResets() ([]redfish.ResetType, error) {
	if len(d.reset.Allowed) > 0 || d.reset.Info == "" {
		return d.reset.Allowed, nil
	}
	var info struct {
		Parameters []struct {
			Name            string
			AllowableValues []redfish.ResetType
		}
	}
	if _, err := d.get(d.reset.Info, &info); err != nil {
		return nil, err
	}
	for _, p := range info.Parameters {
		if p.Name == "ResetType" {
			return p.AllowableValues, nil
		}
	}
	return nil, nil
}
