"""The wire types that the server and its clients share. They need no OpenCV."""
