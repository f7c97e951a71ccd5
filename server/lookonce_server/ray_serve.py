"""The same application on Ray Serve: `serve run deploy/ray/serve.yaml`."""

import os
from collections.abc import Mapping
from typing import Any

import ray
from fastapi import FastAPI
from ray import serve
from ray.serve import Application

from lookonce_models.errors import OptionError
from lookonce_server.app import create_app
from lookonce_server.process.logs import log_as_json
from lookonce_server.settings import Settings


@serve.deployment(name="lookonce")
@serve.ingress()
class Replica:
    def __init__(self, settings: Settings) -> None:
        # Ray only keeps count of cores, so a replica must keep to its share by itself.
        resources = ray.get_runtime_context().get_assigned_resources()
        log_as_json(settings.log_level, "lookonce")
        if not resources.get("GPU"):  # Ray would show this replica the GPUs that others reserved.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        cores = max(1, int(resources.get("CPU", 1)))
        self._app = create_app(settings.model_copy(update={"cores": cores}))

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._app

    def check_health(self) -> None:
        """Raise if this replica is unhealthy, which makes Ray replace it."""
        self._app.state.service.check_health()


def build(arguments: Mapping[str, Any]) -> Application:
    """The application for `serve run`.

    `arguments` are fields of `Settings`. The API key may also come from the environment.
    """
    # Ray does the listening, so a replica must take its address for a public one unless told.
    given = {"api_key": os.environ.get("LOOKONCE_API_KEY"), "host": "0.0.0.0", **arguments}
    settings = Settings.model_validate(given)
    if settings.all_cameras:
        raise OptionError(
            "each replica would watch every camera; use `lookonce serve` with `server`"
        )
    application: Application = Replica.bind(settings)  # type: ignore[attr-defined]
    return application
