// ackflow as a library.
require('ackflow').start(require('./ackflow.config'), { only: process.argv[2] });
