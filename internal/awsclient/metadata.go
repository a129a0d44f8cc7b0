package awsclient

import (
	"context"
	"fmt"
	"io"

	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
)

// OwnInstance returns the id of the instance that this program runs on.
func (c *Client) OwnInstance(ctx context.Context) (string, error) {
	return c.lookUp(ctx, "instance-id")
}

// OwnInterface returns the id of this instance's primary network interface.
func (c *Client) OwnInterface(ctx context.Context) (string, error) {
	mac, err := c.lookUp(ctx, "mac")
	if err != nil {
		return "", err
	}
	return c.lookUp(ctx, "network/interfaces/macs/"+mac+"/interface-id")
}

// lookUp fails without any traffic when AWS_EC2_METADATA_DISABLED is true.
func (c *Client) lookUp(ctx context.Context, path string) (string, error) {
	out, err := c.metadata.GetMetadata(ctx, &imds.GetMetadataInput{Path: path})
	if err != nil {
		return "", fmt.Errorf("ask the instance metadata service for %s: %w", path, err)
	}
	defer out.Content.Close()
	text, err := io.ReadAll(out.Content)
	return string(text), err
}
