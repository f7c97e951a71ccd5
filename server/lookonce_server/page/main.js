// Starts the page. Each view watches the state, and changes it when the user acts.

import "./cameras-view.js";
import "./regions-view.js";
import "./results-view.js";
import "./settings-view.js";
import "./stage-view.js";
import { keepWatching } from "./cameras.js";
import { keepLinked } from "./server.js";

keepLinked();
keepWatching();
