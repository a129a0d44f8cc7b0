package ec2

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/internal/awsclient"
)

// Preflight asks whether a stop would be allowed, and looks for the obstacles
// that a dry run overlooks.
func (d *device) Preflight(ctx context.Context) error {
	instance, err := d.describe(ctx, d.id)
	if err != nil {
		return err
	}
	if instance.RootDeviceType == types.DeviceTypeInstanceStore {
		return fmt.Errorf("%s cannot be stopped, since its root is an instance store; use an EBS root", d.id)
	}
	request := d.stopRequest()
	request.DryRun = aws.Bool(true)
	if _, err := d.api.StopInstances(ctx, request); err != nil && awsclient.Code(err) != "DryRunOperation" {
		return failure("dry run of stopping "+d.id, err)
	}
	out, err := d.api.DescribeInstanceAttribute(ctx, &ec2.DescribeInstanceAttributeInput{
		InstanceId: &d.id, Attribute: types.InstanceAttributeNameDisableApiStop})
	switch {
	case awsclient.Code(err) == unauthorized:
		return nil // a policy written for fence_aws lacks this permission, and fences all the same
	case err != nil:
		return failure("read the stop protection of "+d.id, err)
	case out.DisableApiStop != nil && aws.ToBool(out.DisableApiStop.Value):
		return fmt.Errorf("%[1]s has stop protection; run: aws ec2 modify-instance-attribute --instance-id %[1]s --no-disable-api-stop", d.id)
	}
	return nil
}

// List returns the region's instances, with their Name tags as aliases.
func (d *device) List(ctx context.Context) ([]agents.Outlet, error) {
	var request ec2.DescribeInstancesInput
	if name, value := splitFilter(d.filter); name != "" {
		request.Filters = []types.Filter{{Name: &name, Values: []string{value}}}
	}
	var outlets []agents.Outlet
	for pages := ec2.NewDescribeInstancesPaginator(d.api, &request); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, failure("list instances", err)
		}
		for _, reservation := range page.Reservations {
			for _, instance := range reservation.Instances {
				outlets = append(outlets, agents.Outlet{
					ID: aws.ToString(instance.InstanceId), Alias: nameTag(instance), Power: power(stateName(instance.State))})
			}
		}
	}
	return outlets, nil
}

func nameTag(instance types.Instance) string {
	for _, tag := range instance.Tags {
		if aws.ToString(tag.Key) == "Name" {
			return aws.ToString(tag.Value)
		}
	}
	return ""
}
