// Gives a test Node's environment, which Emscripten would keep from it.
Module.preRun = () => Object.assign(ENV, process.env);
