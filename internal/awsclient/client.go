// Package awsclient connects to the EC2 API, for the fence agent and for the
// aws-ip resource.
package awsclient

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/picket-ha/picket/internal/param"
)

// maxBackoff replaces the SDK's 20 s, which would be spent in the middle of an outage.
const maxBackoff = time.Second

// Params say where the API is and who calls it.
var Params = []param.Spec{
	{Name: "region", Flag: "r", Help: "AWS region; by default that of the environment, or of this instance"},
	{Name: "access_key", Flag: "a", Help: "Access key id; by default the standard credential chain is used"},
	{Name: "secret_key", Flag: "s", Secret: true, Help: "Secret access key"},
	{Name: "endpoint", Help: "URL of the EC2 API, if not the region's public one"},
}

// Check finds what Params cannot express.
func Check(v param.Values) []param.Problem {
	var problems []param.Problem
	if v.Has("access_key") != v.HasSecret("secret_key") {
		problems = append(problems, param.Problem{Key: "access_key",
			Cause: "access_key and secret_key work only together", Remedy: "give both, or neither to use the instance's role"})
	}
	if v.Has("endpoint") {
		u, err := url.Parse(v.String("endpoint"))
		if err != nil || u.Host == "" || u.User != nil || (u.Scheme != "https" && u.Scheme != "http") {
			problems = append(problems, param.Problem{Key: "endpoint",
				Cause: "not a plain http or https URL", Remedy: "write it like https://ec2.eu-west-1.amazonaws.com"})
		}
	}
	return problems
}

// Client calls the EC2 API and asks this instance about itself.
type Client struct {
	*ec2.Client
	metadata *imds.Client
}

// New finds the region and the credentials. The secrets are already in v.
func New(ctx context.Context, v param.Values) (*Client, error) {
	options := []func(*config.LoadOptions) error{
		config.WithRegion(v.String("region")),
		config.WithLogger(logging.Nop{}),
		config.WithRetryer(newRetryer),
	}
	if v.Has("access_key") {
		options = append(options, config.WithCredentialsProvider(
			credentials.NewStaticCredentialsProvider(v.String("access_key"), v.String("secret_key"), "")))
	}
	cfg, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return nil, fmt.Errorf("load the AWS configuration: %w", err)
	}
	c := &Client{metadata: imds.NewFromConfig(cfg)}
	if cfg.Region == "" {
		if cfg.Region, err = c.lookUp(ctx, "placement/region"); err != nil {
			return nil, fmt.Errorf("no AWS region is known; set region: %w", err)
		}
	}
	if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("no AWS credentials found; give the instance a role, or set access_key and secret_key: %w", err)
	}
	c.Client = ec2.NewFromConfig(cfg, func(o *ec2.Options) {
		if v.Has("endpoint") {
			o.BaseEndpoint = aws.String(v.String("endpoint"))
		}
	})
	return c, nil
}

func newRetryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxBackoff = maxBackoff
		o.Backoff = retry.NewExponentialJitterBackoff(maxBackoff)
		o.RateLimiter = ratelimit.None // a long outage must not use up the right to retry
	})
}

// Code returns the API's name for an error, or "" if the API did not answer.
func Code(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}
