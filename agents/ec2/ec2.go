// Package ec2 fences an Amazon EC2 instance by stopping it.
package ec2

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/awsclient"
	"github.com/picket-ha/picket/internal/param"
)

// Agent is the EC2 agent. It takes the parameters of fence_aws.
var Agent = agents.Agent{
	Name:            "ec2",
	Summary:         "Fence an Amazon EC2 instance with a forced stop",
	Params:          params,
	PowerTimeout:    60 * time.Second,
	Poll:            250 * time.Millisecond,
	Check:           check,
	Open:            open,
	NeedsAcceptance: true,
}

const unauthorized = "UnauthorizedOperation"

var errNoPlug = errors.New("no instance is named; set plug")

type device struct {
	api            *awsclient.Client
	id             string
	self           string        // this program's instance; empty if unknown or not to be checked
	raceLimit      time.Duration // for each step of a check that must not delay a fence
	filter         string
	skipOSShutdown bool
	// stopping is set from a power-off until StopInstances has itself seen the
	// instance stopped.
	stopping bool
}

func open(ctx context.Context, v param.Values) (agents.Device, error) {
	api, err := awsclient.New(ctx, v)
	if err != nil {
		return nil, err
	}
	d := &device{api: api, raceLimit: time.Second, id: v.String("plug"), filter: v.String("filter"), skipOSShutdown: v.Bool("skip_os_shutdown")}
	if d.id != "" && !v.Bool("skip_race_check") {
		ctx, cancel := context.WithTimeout(ctx, d.raceLimit)
		defer cancel()
		d.self, _ = api.OwnInstance(ctx) // a host outside EC2 has no race to lose
	}
	return d, nil
}

func (d *device) Read(ctx context.Context) (agents.Reading, error) {
	instance, err := d.describe(ctx, d.id)
	if err != nil {
		return agents.Reading{}, err
	}
	state := stateName(instance.State)
	// Descriptions lag, so "stopped" may date from before the instance's last
	// start. The stop call answers for itself, and repeating it is harmless.
	if d.stopping && state == types.InstanceStateNameStopped {
		if state, err = d.stop(ctx); err != nil {
			return agents.Reading{}, err
		}
		d.stopping = state != types.InstanceStateNameStopped
	}
	return agents.Reading{Power: power(state), Raw: string(state)}, nil
}

func (d *device) Set(ctx context.Context, to agents.Power) error {
	if d.id == "" {
		return errNoPlug
	}
	if d.stopping = to != agents.On; d.stopping {
		_, err := d.stop(ctx)
		return err
	}
	if _, err := d.api.StartInstances(ctx, &ec2.StartInstancesInput{InstanceIds: []string{d.id}}); err != nil {
		return failure("start "+d.id, err)
	}
	return nil
}

// stop returns the state in which the request found the instance.
func (d *device) stop(ctx context.Context) (types.InstanceStateName, error) {
	if err := d.checkRace(ctx); err != nil {
		return "", err
	}
	out, err := d.api.StopInstances(ctx, d.stopRequest())
	if awsclient.Code(err) == "IncorrectInstanceState" {
		// An instance on its way to termination cannot be stopped, and need not be.
		instance, _ := d.describe(ctx, d.id) // on failure the refusal stands
		if state := stateName(instance.State); state == types.InstanceStateNameTerminated || state == types.InstanceStateNameShuttingDown {
			return state, nil
		}
	}
	if err != nil {
		return "", failure("stop "+d.id, err)
	}
	for _, change := range out.StoppingInstances {
		if aws.ToString(change.InstanceId) == d.id {
			return stateName(change.PreviousState), nil
		}
	}
	return "", fmt.Errorf("%w: the answer to stopping %s does not mention it", agents.ErrBadReply, d.id)
}

func (d *device) stopRequest() *ec2.StopInstancesInput {
	// Force alone still tries a graceful shutdown first.
	return &ec2.StopInstancesInput{InstanceIds: []string{d.id}, Force: aws.Bool(true), SkipOsShutdown: aws.Bool(d.skipOSShutdown)}
}

// checkRace keeps an instance that is being fenced from fencing back. Only
// positive knowledge holds a fence up.
func (d *device) checkRace(ctx context.Context) error {
	if d.self == "" || d.self == d.id {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, d.raceLimit)
	defer cancel()
	own, err := d.describe(ctx, d.self)
	if state := stateName(own.State); err == nil && state != types.InstanceStateNameRunning {
		return fmt.Errorf("not stopping %s: this instance, %s, is itself %s (skip_race_check overrides this)", d.id, d.self, state)
	}
	return nil
}

func (d *device) describe(ctx context.Context, id string) (types.Instance, error) {
	if id == "" {
		return types.Instance{}, errNoPlug
	}
	out, err := d.api.DescribeInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{id}})
	if err != nil {
		return types.Instance{}, failure("describe "+id, err)
	}
	for _, reservation := range out.Reservations {
		for _, instance := range reservation.Instances {
			if aws.ToString(instance.InstanceId) == id {
				return instance, nil
			}
		}
	}
	return types.Instance{}, fmt.Errorf("%w: EC2 does not list %s in this region", agents.ErrNotFound, id)
}

func (d *device) Identify(ctx context.Context) (agents.Identity, error) {
	instance, err := d.describe(ctx, d.id)
	return agents.Identity{InstanceID: aws.ToString(instance.InstanceId)}, err
}

func (d *device) Close(context.Context) error { return nil }

func stateName(state *types.InstanceState) types.InstanceStateName {
	if state == nil {
		return ""
	}
	return state.Name
}

func power(state types.InstanceStateName) agents.Power {
	switch state {
	case types.InstanceStateNameRunning:
		return agents.On
	case types.InstanceStateNameStopped, types.InstanceStateNameTerminated:
		return agents.Off
	case types.InstanceStateNamePending, types.InstanceStateNameStopping, types.InstanceStateNameShuttingDown:
		return agents.Changing
	}
	return agents.Unknown
}

func failure(action string, err error) error {
	kind := agents.ErrRefused
	switch awsclient.Code(err) {
	case "":
		if _, garbled := errors.AsType[*smithy.DeserializationError](err); !garbled {
			return fmt.Errorf("%s: %w", action, err)
		}
		kind = agents.ErrBadReply
	case "AuthFailure", "InvalidClientTokenId", "SignatureDoesNotMatch":
		kind = agents.ErrCredentials
	case unauthorized:
		// The API's own message differs every time, by an encoded blob.
		return fmt.Errorf("%w: %s: %s", agents.ErrDenied, action, unauthorized)
	case "InvalidInstanceID.NotFound", "InvalidInstanceID.Malformed":
		kind = agents.ErrNotFound
	}
	return fmt.Errorf("%w: %s: %w", kind, action, err)
}
