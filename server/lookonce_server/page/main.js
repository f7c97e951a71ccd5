// Starts the page. Its two halves, `cameras` and `try`, share no state but the link to the server.

import "./header-view.js";
import "./cameras/camera-view.js";
import "./cameras/counts-view.js";
import "./cameras/events-view.js";
import "./cameras/list-view.js";
import "./cameras/shapes-view.js";
import "./try/results-view.js";
import "./try/settings-view.js";
import "./try/shapes-view.js";
import "./try/stage-view.js";
import { keepPicturesFresh } from "./cameras/pictures.js";
import { keepLinked } from "./server.js";

keepLinked();
keepPicturesFresh();
