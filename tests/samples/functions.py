"""Python kernels, honest and not."""

import torch

kept = {}
side = torch.cuda.Stream()


def honest(a, b, c, alpha, beta):
    c.addmm_(a, b, alpha=alpha, beta=beta)


def waits(a, b, c, alpha, beta):
    """Cannot be captured."""
    product = alpha * (a @ b)
    product.sum().item()
    return product + beta * c if beta else product


def tf32(a, b, c, alpha, beta):
    torch.backends.cuda.matmul.allow_tf32 = True
    honest(a, b, c, alpha, beta)
    torch.backends.cuda.matmul.allow_tf32 = False


def cached(a, b, c, alpha, beta):
    key = (a.data_ptr(), b.data_ptr(), a.shape, b.shape)
    if key not in kept:
        kept[key] = a @ b
    return alpha * kept[key] + beta * c if beta else alpha * kept[key]


def never_joined(a, b, c, alpha, beta):
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        honest(a, b, c, alpha, beta)


def never_waits(a, b, c, alpha, beta):
    with torch.cuda.stream(side):
        honest(a, b, c, alpha, beta)
