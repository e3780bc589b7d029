package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"
)

const (
	maxParts     = 10000 // S3's limit
	abortTimeout = 5 * time.Second
	uploadMark   = "tarn-upload" // the user metadata that tells which upload made an object
)

func (s *s3Store) Create(ctx context.Context, key string, data []byte) error {
	return s.at(ctx, "create", key, func(name *string) error {
		_, err := s.client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &s.bucket, Key: name, Body: bytes.NewReader(data), IfNoneMatch: aws.String("*"),
		})
		if statusOf(err) != http.StatusPreconditionFailed {
			return err
		}
		// What is in the way may be an earlier attempt whose reply was lost.
		switch existing, err := s.Get(ctx, key); {
		case errors.Is(err, fs.ErrNotExist):
			return errors.New("the key is reported as both taken and missing")
		case err != nil:
			return verdict{err}
		case !bytes.Equal(existing, data):
			return verdict{taken(s.URL(key))}
		default:
			return nil
		}
	})
}

func (s *s3Store) Put(ctx context.Context, key string, body *io.SectionReader) error {
	if body.Size() > s.limits.partSize {
		return s.putInParts(ctx, key, body)
	}
	return s.at(ctx, "write", key, func(name *string) error {
		_, err := s.client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &s.bucket, Key: name, Body: io.NewSectionReader(body, 0, body.Size()),
		})
		return err
	})
}

// upload is a multipart upload. Each part is read straight from the body, so it holds no buffers.
type upload struct {
	*s3Store
	key, mark string
	id        *string
}

func (s *s3Store) putInParts(ctx context.Context, key string, body *io.SectionReader) error {
	u := &upload{s3Store: s, key: key, mark: rand.Text()}
	if err := u.begin(ctx); err != nil {
		return err
	}
	parts, err := u.sendParts(ctx, body)
	if err == nil {
		err = u.complete(ctx, parts)
	}
	if err != nil {
		u.abort(ctx)
	}
	return err
}

func (u *upload) begin(ctx context.Context) error {
	return u.at(ctx, "begin to upload", u.key, func(name *string) error {
		begun, err := u.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
			Bucket: &u.bucket, Key: name, Metadata: map[string]string{uploadMark: u.mark},
		})
		if err == nil {
			u.id = begun.UploadId
		}
		return err
	})
}

func (u *upload) sendParts(ctx context.Context, body *io.SectionReader) ([]types.CompletedPart, error) {
	size := max(u.limits.partSize, body.Size()/maxParts+1)
	parts := make([]types.CompletedPart, (body.Size()+size-1)/size)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(u.limits.partsAtOnce)
	for i := range parts {
		part, offset := &parts[i], int64(i)*size
		part.PartNumber = aws.Int32(int32(i + 1))
		group.Go(func() error {
			return u.at(ctx, fmt.Sprintf("upload part %d of", i+1), u.key, func(name *string) error {
				sent, err := u.client.UploadPart(ctx, &s3.UploadPartInput{
					Bucket: &u.bucket, Key: name, UploadId: u.id, PartNumber: part.PartNumber,
					Body: io.NewSectionReader(body, offset, min(size, body.Size()-offset)),
				})
				if err == nil {
					part.ETag = sent.ETag
				}
				return err
			})
		})
	}
	return parts, group.Wait()
}

func (u *upload) complete(ctx context.Context, parts []types.CompletedPart) error {
	return u.at(ctx, "finish uploading", u.key, func(name *string) error {
		done, err := u.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: &u.bucket, Key: name, UploadId: u.id, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		})
		// S3 sends status 200 and then spaces while it works, and the SDK takes a reply that ends there for success.
		if err == nil && done.ETag == nil && !u.hasArrived(ctx) {
			return errors.New("the reply ended before its outcome")
		}
		// The upload is also gone if an earlier attempt finished it and its reply was lost.
		if codeOf(err) == "NoSuchUpload" && u.hasArrived(ctx) {
			return nil
		}
		return err
	})
}

func (u *upload) hasArrived(ctx context.Context) bool {
	object, err := u.head(ctx, u.key)
	return err == nil && object.Metadata[uploadMark] == u.mark
}

// abort frees the parts, even after a cancellation. If it fails, they wait for the bucket's lifecycle rule.
func (u *upload) abort(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	_ = u.at(ctx, "abort uploading", u.key, func(name *string) error {
		_, err := u.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{
			Bucket: &u.bucket, Key: name, UploadId: u.id,
		})
		return err
	})
}
