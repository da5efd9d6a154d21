"""The proxy's own refusals, in the shape that the client's SDK expects."""

from starlette.responses import JSONResponse

from backscroll import jsonio
from backscroll.errors import BackscrollError

_ANTHROPIC_TYPES = {401: "authentication_error", 413: "request_too_large"}


class RefusedError(BackscrollError):
    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code

    def response(self, *, anthropic: bool) -> JSONResponse:
        message = jsonio.encodable(f"backscroll: {self}")
        kind = "api_error" if self.status >= 500 else "invalid_request_error"
        if anthropic:
            error = {"type": _ANTHROPIC_TYPES.get(self.status, kind), "message": message}
            return JSONResponse({"type": "error", "error": error}, self.status)
        return JSONResponse(
            {"error": {"message": message, "type": kind, "param": None, "code": self.code}}, self.status
        )


def too_large(limit: int) -> RefusedError:
    return RefusedError(413, f"the body is over the limit of {limit:,} bytes; see --max-body-mb", "request_too_large")
